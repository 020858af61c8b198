<?php
// Compiles and renders a Twig template at each request.
require "Twig/autoload.php";

$template = '<ul>{% for item in items|sort((a, b) => b.price <=> a.price) %}
    <li class="{{ cycle(["odd", "even"], loop.index0) }}">{{ item.name|title }} {{ item.price|number_format(2) }}
{% endfor %}</ul>';
$twig = new Twig\Environment(new Twig\Loader\ArrayLoader(["order.html" => $template]));
$items = array_map(fn($number) => ["name" => "item <$number>", "price" => $number * 1.25], range(1, 50));
echo $twig->render("order.html", ["items" => $items]);
