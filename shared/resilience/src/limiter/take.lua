-- Takes a token from the bucket at KEYS[1]. ARGV holds the time to earn one token and the time to
-- fill the bucket, in microseconds. Returns whether it was taken, and the time until it is full.
local interval, depth = tonumber(ARGV[1]), tonumber(ARGV[2])
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
local stored = redis.call('HMGET', KEYS[1], 'owed', 'at')

-- A clock that has stepped back earns nothing and costs nothing.
local earned = math.max(0, now - (tonumber(stored[2]) or now))
local owed = math.min(depth, math.max(0, (tonumber(stored[1]) or 0) - earned))

-- A thousandth of a token absorbs the rounding of fractional intervals.
local taken = owed + interval <= depth + math.min(interval / 1000, 0.001)
if taken then
  owed = owed + interval
end
redis.call('HSET', KEYS[1], 'owed', string.format('%.3f', owed), 'at', string.format('%.0f', now))
redis.call('PEXPIRE', KEYS[1], string.format('%.0f', owed / 1000 + 1000))
return {taken and 1 or 0, string.format('%.0f', owed * 1000)}
