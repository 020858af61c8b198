# A Rack application that renders an order as HTML and as JSON.
require "erb"
require "json"
require "rack"

class Orders
  PAGE = ERB.new("<ul><% items.each do |item| %><li><%= ERB::Util.h(item[:name]) %> <%= item[:price] %><% end %></ul>")

  def call(environment)
    count = Rack::Request.new(environment).params.fetch("items", "10").to_i
    items = Array.new(count) { |number| { name: "item <#{number}>", price: number * 1.25 } }
    body = PAGE.result(binding) + JSON.generate(items.sort_by { |item| -item[:price] })
    [200, { "content-type" => "text/html" }, [body]]
  end
end

use Rack::ETag
run Orders.new
