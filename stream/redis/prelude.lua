-- Precedes every script. KEYS[1] is the probe key, and ARGV[1] is the request, as JSON.
--
-- Redis does not roll back a script that fails, so a script first runs its write commands on the probe key.
local probe_key = KEYS[1]
local request = cjson.decode(ARGV[1])

local WRONG_TYPE = {}

-- Raises reply if it is an error. Redis's own message names neither the command nor the key.
local function check_reply(reply, command, key)
  if type(reply) == 'table' and reply.err then
    local target = key and key ~= probe_key and ' ' .. key or ''
    error(redis.error_reply(reply.err:gsub('%.$', '') .. ', in ' .. command .. target))
  end
  return reply
end

local function call(...)
  return check_reply(redis.pcall(...), ...)
end

-- Returns WRONG_TYPE if the command's key has another type.
local function call_unless_wrong_type(...)
  local reply = redis.pcall(...)
  if type(reply) == 'table' and reply.err and reply.err:find('WRONGTYPE') then return WRONG_TYPE end
  return check_reply(reply, ...)
end

-- Fails if Redis is read-only or out of memory. Redis checks its memory only at a script's first write.
local function check_writable()
  call('SET', probe_key, '', 'XX')
end

-- Returns the field name of an INFO section: false if the server has no such section, and nil if INFO does not give it.
-- Managed services disable CONFIG, but not INFO.
local function get_info_field(section, name)
  local info = redis.pcall('INFO', section)
  if type(info) ~= 'string' then return nil end
  return info ~= '' and info:match(name .. ':([%w-]+)')
end

-- Returns the maxmemory-policy, 'unknown', or nil if the server never evicts. fakeredis has no memory section.
local function get_eviction_policy()
  local policy = get_info_field('memory', 'maxmemory_policy')
  if policy == false or policy == 'noeviction' then return nil end
  return policy or 'unknown'
end

