<?php
// Works 30 calls deep, on 256 different paths, until it is killed.
function burn($number) {
    for ($step = 0; $step < 5000; $step++) $number = ($number * 31 + $step) & 0xffff;
    return $number;
}
function left($depth, $path) { return $depth == 0 ? burn($path) : ($path & 1 ? left($depth - 1, $path >> 1) : right($depth - 1, $path >> 1)); }
function right($depth, $path) { return $depth == 0 ? burn($path) : ($path & 1 ? left($depth - 1, $path >> 1) : right($depth - 1, $path >> 1)); }

for ($turn = 0; ; $turn++) left(30, $turn % 256);
