-- Reconciles the threshold state with the threshold key, records any change in the history, and returns the state.
-- The script is atomic, so each change is recorded once, however many workers call it.
--
-- ARGV[1] is a JSON object, whose fields are all optional:
--   model_id, default_threshold, is_starting, saved_override   sent by ThresholdStore.sync_state
--   reason, override                                           sent by ThresholdStore.set_override
-- The reply is the state as JSON, 1 if a possibly evicted override was restored or else 0, and each invalid key.
-- The fields of the state, of a history entry and of saved_override are stored formats; see thresholds.py.
local threshold_key, state_key, history_key = KEYS[2], KEYS[3], KEYS[4]

local MODEL_SOURCE, MANUAL_SOURCE = 'model', 'person'
-- This TTL of a century marks a value as a model's default. A plain SET clears it, even a SET of the same number.
local DEFAULT_MARKER_TTL_SECONDS = 100 * 365 * 86400
local MAX_HISTORY_LENGTH = 1000
local MAX_INVALID_VALUE_LENGTH = 40
local MAX_CLOCK_SKEW_MS = 86400 * 1000

local server_time = call('TIME')
local server_ms = server_time[1] * 1000 + math.floor(server_time[2] / 1000)
local invalid_keys = {}

local function is_valid_threshold(value)
  local number = type(value) == 'string' and value:match('^%s*[%d.eE+-]+%s*$') and tonumber(value)
  return number and number >= 0 and number <= 1
end

local function is_printable(value)
  return type(value) == 'string' and not value:find('[^ -~]')
end

-- Returns the known fields of the JSON in encoded_state, or nil if any is invalid.
local function decode_state(encoded_state)
  local is_decoded, stored = pcall(cjson.decode, encoded_state)
  if not is_decoded or type(stored) ~= 'table' then return nil end
  local changed_at = stored.changed_at
  if type(changed_at) ~= 'number' or changed_at % 1 ~= 0 then return nil end
  if changed_at < 0 or changed_at > server_ms + MAX_CLOCK_SKEW_MS then return nil end
  if stored.source ~= MODEL_SOURCE and not (stored.source == MANUAL_SOURCE and stored.value) then return nil end
  if (stored.model == nil) ~= (stored.model_value == nil) then return nil end
  local decoded = { source = stored.source, changed_at = changed_at }
  local validators = {
    value = is_valid_threshold, model_value = is_valid_threshold,
    model = is_printable, unusable = is_printable, eviction_policy = is_printable,
  }
  for name, is_valid in pairs(validators) do
    if stored[name] ~= nil and not is_valid(stored[name]) then return nil end
    decoded[name] = stored[name]
  end
  return decoded
end

local stored_state = call_unless_wrong_type('GET', state_key)
local state = stored_state and stored_state ~= WRONG_TYPE and decode_state(stored_state)
local is_state_changed = false
if stored_state and not state then
  table.insert(invalid_keys, state_key)
  is_state_changed = true
end
state = state or { source = MODEL_SOURCE, changed_at = 0 }
local now_ms = math.max(server_ms, state.changed_at + 1)

-- This is the first write of a change, so it checks the later ones: a rejected change then writes nothing.
local function append_history(change)
  check_writable()
  call('LTRIM', probe_key, 1, 0)
  if call_unless_wrong_type('RPUSH', history_key, cjson.encode(change)) == WRONG_TYPE then
    call('DEL', history_key)
    call('RPUSH', history_key, cjson.encode(change))
    table.insert(invalid_keys, history_key)
  end
  call('LTRIM', history_key, -MAX_HISTORY_LENGTH, -1)
end

local function set_state_field(name, value)
  is_state_changed = is_state_changed or state[name] ~= value
  state[name] = value
end

-- Updates the state, and appends to the history if source or value differs from the current one.
local function record_threshold(source, value, reason, changed_at)
  if source ~= state.source or value ~= state.value then
    append_history({ at = now_ms, before = state.value, after = value, how = reason })
  end
  set_state_field('source', source)
  set_state_field('value', value)
  set_state_field('changed_at', changed_at)
  set_state_field('unusable', nil)
end

-- Sets the threshold key to override, or to the model's default if override is nil, and records the change.
local function write_threshold(override, reason, changed_at)
  record_threshold(override and MANUAL_SOURCE or MODEL_SOURCE, override or state.model_value, reason, changed_at)
  if override then
    call('SET', threshold_key, override)
  elseif state.model_value then
    call('SET', threshold_key, state.model_value, 'EX', DEFAULT_MARKER_TTL_SECONDS)
  else
    call('DEL', threshold_key)
  end
end

if request.model_id and (request.is_starting or not state.model) then
  set_state_field('model', request.model_id)
  set_state_field('model_value', request.default_threshold)
end

-- Returns whether Redis may have evicted a missing key, under its current policy or the one last stored.
local function is_eviction_possible()
  return get_eviction_policy() or state.eviction_policy and get_info_field('stats', 'evicted_keys') ~= '0'
end

local key_value = call_unless_wrong_type('GET', threshold_key)
if key_value == WRONG_TYPE then key_value = '(a key of another type)' end
local is_valid = is_valid_threshold(key_value)
-- Some Redis editors preserve a key's TTL, so the value must also be the one that this script wrote.
local is_default = key_value and state.source == MODEL_SOURCE and key_value == (state.value or key_value)
  and call('TTL', threshold_key) > DEFAULT_MARKER_TTL_SECONDS / 2
local saved_override = request.saved_override
local is_restored = false

if is_valid and not is_default and (state.source ~= MANUAL_SOURCE or key_value ~= state.value) then
  record_threshold(MANUAL_SOURCE, key_value, 'SET in Redis', now_ms)
  -- With the marker, the override would read as a default if Redis lost the state.
  if call('TTL', threshold_key) > DEFAULT_MARKER_TTL_SECONDS / 2 then call('SET', threshold_key, key_value) end
elseif not key_value and state.value and not is_eviction_possible() then
  write_threshold(nil, 'key deleted', now_ms)
elseif saved_override and saved_override.changed_at > state.changed_at then
  write_threshold(saved_override.chosen, 'put back after Redis lost it', saved_override.changed_at)
elseif not key_value and state.source == MANUAL_SOURCE then
  call('SET', threshold_key, state.value)
  is_restored = true
  set_state_field('unusable', nil)
elseif key_value and not is_valid then
  set_state_field('unusable', (key_value:sub(1, MAX_INVALID_VALUE_LENGTH):gsub('[^ -~]', '?')))
elseif state.model_value and (not key_value or is_default and key_value ~= state.model_value) then
  write_threshold(nil, 'model ' .. state.model .. ' started', state.changed_at)
else
  set_state_field('unusable', nil)
end

if request.reason then write_threshold(request.override, request.reason, now_ms + 1) end
set_state_field('eviction_policy', state.source == MANUAL_SOURCE and get_eviction_policy() or nil)

local encoded_state = cjson.encode(state)
if is_state_changed then call('SET', state_key, encoded_state) end
return { encoded_state, is_restored and 1 or 0, unpack(invalid_keys) }
