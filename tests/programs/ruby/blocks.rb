# Enters and leaves the interpreter all the time, through blocks, `define_method` and `rescue`.
class Walk
  ITEMS = (1..50).to_h { |number| [number, number] }
  define_method(:made) { |number| number + 1 }

  def leaf(number) = number + 1
  def inner = ITEMS.each_key { |key| leaf(key) }
  def outer = ITEMS.each_value { inner }

  def saved
    Integer("none")
  rescue ArgumentError
    ITEMS.each_key { 200.times { |number| made(number) } }
  end
end

walk = Walk.new
$stdout.syswrite("warm 1\n")
while true
  walk.outer
  walk.saved
end
