# Spends the milliseconds of its argument in one chain of calls, which passes through a C function.
# Three quarters are in `heavy`. It prints its own backtrace first. A second argument says where it runs.
$stdout.sync = true

module Shop
  def self.spin(number, steps)
    number = (number * 31 + steps) & 0xffff while (steps -= 1) > 0
    number
  end

  class Cart
    def heavy(number) = Shop.spin(number, 30_000) + 1
    def light(number) = Shop.spin(number, 10_000) + 1

    def größe(price)
      $traced ||= caller_locations(0).each { |it| puts "at #{it.label} #{it.lineno}" }
      heavy(price) + light(price)
    end

    def total
      { 1 => 2 }.each_value do |price|
        größe(price)
      end
    end
  end
end

def now = Process.clock_gettime(Process::CLOCK_MONOTONIC, :millisecond)

def work(milliseconds)
  cart, deadline = Shop::Cart.new, now + milliseconds
  cart.total while now < deadline
end

def nap = sleep

work(100)
length = ARGV[0].to_i
puts "warm 1"
case ARGV[1]
when "thread" then Thread.new { work(length) }.join
when "fiber" then Fiber.new { work(length) }.resume
when "fork" then (length / 20).times { Process.wait(fork { work(20); exit! }) }
when "asleep" then nap
else work(length)
end
