local key, replacement, lifetime = KEYS[1], ARGV[3], ARGV[4]
local current = redis.call('GET', key)
if not current and ARGV[2] == '0' then
    redis.call('DEL', key)
    return {0, false}
elseif current and current ~= ARGV[1] and (lifetime == '0' or current ~= replacement) then
    return {0, current}
elseif lifetime == '0' then
    redis.call('DEL', key)
elseif redis.pcall('SET', key, replacement, 'PX', lifetime).err then
    if current then redis.pcall('PEXPIRE', key, lifetime) end
    redis.call('SET', key, replacement, 'PX', lifetime)
end
return {1, false}
