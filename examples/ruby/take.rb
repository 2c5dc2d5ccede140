# Takes a token with redis-rb. Usage: ruby take.rb LIST [wait]
require "redis"

REDIS = Redis.new(url: ENV.fetch("REDIS_URL"), timeout: 5)

def take_or_refuse(bucket)
  !REDIS.rpop(bucket).nil?
end

def wait_in_line(bucket)
  loop { return true if REDIS.brpop(bucket, timeout: 2) }
end

bucket, mode = ARGV
granted = mode == "wait" ? wait_in_line(bucket) : take_or_refuse(bucket)
puts granted ? "granted" : "refused"
