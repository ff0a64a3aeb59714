-- Every write to the Redis store, each atomic. ARGV is the key prefix, an operation, its arguments.
-- Times come from Redis, so replicas' clocks need not agree on a lease.
local prefix = ARGV[1]
local clock = redis.call('TIME')
local now = tonumber(clock[1]) + tonumber(clock[2]) / 1e6
local due = prefix .. 'due'
local ops = {}

local function task(id) return prefix .. 'task:' .. id end
local function journal(id) return prefix .. 'journal:' .. id end
local function hooks(id) return prefix .. 'hooks:' .. id end

local function hold(id, seconds)
  if seconds == '' then redis.call('ZREM', due, id)
  else redis.call('ZADD', due, now + tonumber(seconds), id) end
end

local function unlist(id)
  local old = redis.call('HMGET', task(id), 'lists', 'member')
  for list in string.gmatch(old[1] or '', '%S+') do redis.call('ZREM', prefix .. list, old[2]) end
end

local function record(id, state, updated, summary, lists, member)
  unlist(id)
  redis.call('HSET', task(id), 'state', state, 'updated', updated, 'summary', summary,
    'lists', lists, 'member', member)
  for list in string.gmatch(lists, '%S+') do redis.call('ZADD', prefix .. list, 0, member) end
end

local function forget(id, field)
  local name = redis.call('HGET', task(id), field)
  if name then redis.call('DEL', prefix .. field .. ':' .. name) end
  redis.call('HDEL', task(id), field)
end

function ops.create(id, caller, context, fingerprint, key, lease, deadline, entry, events, ...)
  local repeated = redis.call('GET', prefix .. 'key:' .. key)
    or redis.call('GET', prefix .. 'fingerprint:' .. fingerprint)
  if repeated then return repeated end
  if now > tonumber(deadline) then return false end
  redis.call('XADD', journal(id), entry, 'events', events)
  redis.call('HSET', task(id), 'caller', caller, 'context', context, 'epoch', 1, 'entry', entry)
  for field, name in pairs({fingerprint = fingerprint, key = key}) do
    if name ~= '' then
      redis.call('SET', prefix .. field .. ':' .. name, id)
      redis.call('HSET', task(id), field, name)
    end
  end
  record(id, ...)
  hold(id, lease)
  return id
end

function ops.append(id, epoch, entry, events, lease, seconds, active, ...)
  local found = redis.call('HMGET', task(id), 'epoch', 'entry')
  if found[1] ~= epoch then return -1 end
  local has_hooks = redis.call('EXISTS', hooks(id))
  if found[2] == entry then return has_hooks end -- A retry whose first response was lost.
  redis.call('XADD', journal(id), entry, 'events', events)
  redis.call('HSET', task(id), 'entry', entry)
  if active ~= '' then
    record(id, ...)
    hold(id, has_hooks == 1 and lease or seconds)
    if active == '0' then forget(id, 'fingerprint') end
  end
  return has_hooks
end

function ops.claim(id, lease, states)
  local state = redis.call('HGET', task(id), 'state')
  if not state then return false end
  if states == '' then
    if (tonumber(redis.call('ZSCORE', due, id)) or math.huge) > now then return false end
  elseif not string.find(states, state, 1, true) then return false end
  hold(id, lease)
  return redis.call('HINCRBY', task(id), 'epoch', 1)
end

function ops.hold(seconds, owned)
  local lost = {}
  for id, epoch in pairs(cjson.decode(owned)) do
    if tonumber(redis.call('HGET', task(id), 'epoch')) ~= epoch then table.insert(lost, id)
    elseif redis.call('ZSCORE', due, id) then hold(id, seconds) end
  end
  return lost
end

function ops.overdue(limit)
  return redis.call('ZRANGEBYSCORE', due, '-inf', now, 'LIMIT', 0, limit)
end

function ops.put_hook(id, hook_id, hook, pending)
  if redis.call('EXISTS', task(id)) == 0 then return end
  if hook == '' then redis.call('HDEL', hooks(id), hook_id)
  else redis.call('HSET', hooks(id), hook_id, hook) end
  if pending == '1' then redis.call('ZADD', due, 'NX', now, id) end
end

function ops.delete(id)
  unlist(id)
  forget(id, 'fingerprint')
  forget(id, 'key')
  redis.call('ZREM', due, id)
  redis.call('DEL', task(id), journal(id), hooks(id))
end

function ops.expire(before)
  local count = 0
  local old = redis.call('ZRANGEBYLEX', prefix .. 'finished', '-', '(' .. before, 'LIMIT', 0, 200)
  for _, member in ipairs(old) do
    local id = string.match(member, ':(.*)')
    if not redis.call('ZSCORE', due, id) then
      ops.delete(id)
      count = count + 1
    end
  end
  return count
end

return ops[ARGV[2]](unpack(ARGV, 3))
