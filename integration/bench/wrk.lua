-- Sends request.json for some seconds, and counts the replies that differ from right.json.
-- Left alone, wrk would abandon the requests in flight at the end, and a slow server's cost would be
-- divided among calls that it never finished. So this stops sending, and ends wrk after the last reply.
local ffi = require "ffi"
ffi.cdef [[
  typedef struct { long seconds, nanoseconds; } instant;
  int clock_gettime(int clock, instant *now);
  int getpid(void);
  int kill(int pid, int signal);
]]
local CLOCK_MONOTONIC, SIGINT, NEVER = 1, 2, 1e9

local instant = ffi.new "instant"
local function now()
  ffi.C.clock_gettime(CLOCK_MONOTONIC, instant)
  return tonumber(instant.seconds) + tonumber(instant.nanoseconds) / 1e9
end

wrk.method, wrk.body = "POST", io.open("request.json"):read("*a")
local right = io.open("right.json"):read("*a")
local loader, began, length, sending
wrong = 0

function setup(thread) loader = thread end

-- The arguments are the seconds, the connections, and any bearer tokens to present in turn.
function init(args)
  began, length, sending = now(), tonumber(args[1]), tonumber(args[2])
  local requests, sent = {}, 0
  for i = 3, #args do
    wrk.headers.Authorization = "Bearer " .. args[i]
    table.insert(requests, wrk.format())
  end
  if #requests == 0 then return end
  function request()
    sent = sent + 1
    return requests[sent % #requests + 1]
  end
end

function delay()
  took = now() - began
  if took < length then return 0 end
  sending = sending - 1
  if sending == 0 then ffi.C.kill(ffi.C.getpid(), SIGINT) end
  return NEVER
end

function response(status, _, body)
  if status ~= 200 or body ~= right then wrong = wrong + 1 end
end

function done(run, latency)
  local lost = run.errors.connect + run.errors.read + run.errors.write + run.errors.timeout
  print("result", run.requests, loader:get("wrong") + lost, loader:get("took"), latency:percentile(50), latency:percentile(99))
end
