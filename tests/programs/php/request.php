<?php
// Each request works for about a millisecond, in a function that no other request has.
$name = "made_" . $_GET["number"];
eval("function $name() { for (\$step = 0; \$step < 200000; \$step++); }");
file_put_contents("/proc/thread-self/comm", $name);
$name();
