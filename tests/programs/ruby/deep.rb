# Works 30 calls deep, on 256 different paths, until it is killed.
def burn(steps) = (steps -= 1 while steps > 0)
def left(depth, path) = depth == 0 ? burn(5000) : path.odd? ? left(depth - 1, path >> 1) : right(depth - 1, path >> 1)
def right(depth, path) = depth == 0 ? burn(5000) : path.odd? ? left(depth - 1, path >> 1) : right(depth - 1, path >> 1)

turn = 0
left(30, (turn += 1) % 256) while true
