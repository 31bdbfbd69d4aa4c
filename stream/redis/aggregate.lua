-- Reads the aggregation state, or replaces it and applies the writes for a range of ledger entries as a compare-and-set.
--
-- ARGV[1] is a JSON object with one of these fields:
--   checksums   a list of {key, kind, expected value}; returns the keys that differ. See key_checksums.py
--   write       expected_version, position, state, stale_keys, increments and commands; returns the new version, or nil
--               without a change if the version is not expected_version
-- With neither, returns the version, the Unix time, the position, the state, and the hashes of totals and offsets.
-- A read and a write also have ledger_id.
-- KEYS has each key that a write touches, so that an ACL rejects it before it starts.
local ledger_key, totals_key, offsets_key = KEYS[2], KEYS[3], KEYS[4]
local STATE_FIELD = 'state'
local INVALID_VALUE = '(a key of another type)'

local function read_ledger_field(field)
  local value = call_unless_wrong_type('HGET', ledger_key, field)
  return value == WRONG_TYPE and INVALID_VALUE or value or ''
end

local function read_hash(key)
  local fields = call_unless_wrong_type('HGETALL', key)
  return fields == WRONG_TYPE and { INVALID_VALUE, INVALID_VALUE } or fields
end

local function compute_version(position, state)
  return redis.sha1hex(position .. ' ' .. state)
end

local function compute_checksum(key, kind)
  if kind == 'sha1' then
    local value = call_unless_wrong_type('GET', key)
    return type(value) == 'string' and redis.sha1hex(value)
  elseif kind == 'events' then
    local value = call_unless_wrong_type('HGET', key, 'events')
    return type(value) == 'string' and tonumber(value)
  end
  local values, sum = call_unless_wrong_type('HVALS', key), 0
  for _, value in ipairs(values) do
    if not value:match('^%d+$') then return nil end
    sum = sum + tonumber(value)
  end
  return #values > 0 and sum
end

if request.checksums then
  local mismatched_keys = {}
  for _, checksum in ipairs(request.checksums) do
    local key, kind, expected = unpack(checksum)
    if compute_checksum(key, kind) ~= expected then table.insert(mismatched_keys, key) end
  end
  return mismatched_keys
end

-- A read fails too, because a Redis that rejects writes has stale totals and no registered workers.
check_writable()
local position, state = read_ledger_field(request.ledger_id), read_ledger_field(STATE_FIELD)
local write = request.write
if not write then
  local version = compute_version(position, state)
  return { version, call('TIME')[1], position, state, read_hash(totals_key), read_hash(offsets_key) }
end
if compute_version(position, state) ~= write.expected_version then return nil end

call('DEL', probe_key)
call('EXPIREAT', probe_key, '1')
for _, command in ipairs({ 'HSET', 'HINCRBY' }) do
  call(command, probe_key, 'field', '1')
  call('DEL', probe_key)
end

-- One command stores the totals with their position, so no failure can make a retry count an entry twice.
if state == INVALID_VALUE then call('DEL', ledger_key) end
call('HSET', ledger_key, request.ledger_id, write.position, STATE_FIELD, write.state)

for _, key in ipairs(write.stale_keys) do call('DEL', key) end
for key, increments in pairs(write.increments) do
  for field, increment in pairs(increments) do
    if type(redis.pcall('HINCRBY', key, field, increment)) == 'table' then
      call('DEL', key) -- it is not a hash of integers; it now fails its checksum, and is rebuilt
      break
    end
  end
end
for _, command in ipairs(write.commands) do call(unpack(command)) end
return compute_version(write.position, write.state)
