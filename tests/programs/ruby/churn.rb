# Makes, runs and frees method after method. The thread has the name of the current one.
100.times do |number|
  name = format("made_%03d", number)
  made = Class.new { class_eval("def #{name}(left) = (left -= 1 while left > 0)") }
  File.write("/proc/thread-self/comm", name)
  made.new.send(name, 800_000)
  number % 10 == 0 ? GC.compact : GC.start
end
