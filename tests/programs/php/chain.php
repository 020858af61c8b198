<?php
// Spends the milliseconds of its argument in one chain of calls, which passes through a C function.
// Three quarters are in `heavy`. It prints its own backtrace first. A second argument says where it runs.
namespace Shop;

function spin(int $number, int $steps): int {
    for (; $steps > 0; $steps--) $number = ($number * 31 + $steps) & 0xffff;
    return $number;
}

class Cart {
    private static bool $isTraced = false;

    static function heavy(int $number): int { return spin($number, 30000) + 1; }
    static function light(int $number): int { return spin($number, 10000) + 1; }

    function größe(int $price): int {
        if (!self::$isTraced) {
            foreach (debug_backtrace() as $it) echo "at ", isset($it["class"]) ? "$it[class]::" : "", "$it[function]\n";
            self::$isTraced = true;
        }
        return self::heavy($price) + self::light($price);
    }

    function total(): array {
        return array_map([$this, "größe"], [2]);
    }
}

function work(int $milliseconds) {
    for ($cart = new Cart, $end = hrtime(true) + $milliseconds * 1e6; hrtime(true) < $end;) $cart->total();
}

function produce(int $milliseconds) { yield work($milliseconds); }
function matching(int $milliseconds) {
    $text = str_repeat("some words, 12 numbers and signs; ", 3000);
    for ($end = hrtime(true) + $milliseconds * 1e6; hrtime(true) < $end;) preg_match('/(\w+), (\d+) (?:\w+ )+!|\d$/', $text);
}
function nap() { sleep(600); }

work(100);
$length = (int) $argv[1];
echo "warm 1\n";
match ($argv[2] ?? "") {
    "generator" => produce($length)->current(),
    "fiber" => (new \Fiber(fn() => work($length)))->start(),
    "pattern" => matching($length),
    "asleep" => nap(),
    default => work($length),
};
