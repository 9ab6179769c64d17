-- Posts the file "request", with each line of the file "tokens" in turn as its bearer token. If
-- there is a file "expected", counts the replies that differ from it.

---@class Thread
---@field get fun(self: Thread, global: string): integer

---@class Summary
---@field requests integer
---@field errors { status: integer, connect: integer, read: integer, write: integer, timeout: integer }

---@param path string
---@return string?
local function read(path)
  local file = io.open(path, "rb")
  if not file then return nil end
  local text = file:read("*a")
  file:close()
  return text
end

wrk.method = "POST"
wrk.body = read("request")

-- wrk builds each request afresh only if request() exists.
local before, after = (wrk.body or ""):match("^(.*)@unique@(.*)$")
if before then
  local run, count = os.time(), 0
  function request()
    count = count + 1
    return wrk.format(nil, nil, nil, before .. run .. "-" .. count .. after)
  end
end

-- The Host header is set only just before init().
function init()
  ---@type string[]
  local requests = {}
  for token in io.lines("tokens") do
    wrk.headers["Authorization"] = "Bearer " .. token
    requests[#requests + 1] = wrk.format()
  end
  if #requests > 1 then
    local count = 0
    function request()
      count = count + 1
      return requests[count % #requests + 1]
    end
  end
end

-- Global, so that done() can fetch it from the thread.
wrong_replies = 0

-- wrk hands replies to Lua only if response() exists, so a timed run leaves it undefined.
local expected = read("expected")
if expected then
  ---@param body string
  function response(_, _, body)
    if body ~= expected then wrong_replies = wrong_replies + 1 end
  end
end

---@type Thread
local only_thread

---@param thread Thread
function setup(thread)
  only_thread = thread
end

---@param summary Summary
function done(summary)
  local errors = summary.errors
  print(string.format(
    '{"replies":%d,"wrong_replies":%d,"http_errors":%d,"socket_errors":%d}',
    summary.requests,
    only_thread:get("wrong_replies"),
    errors.status,
    errors.connect + errors.read + errors.write + errors.timeout
  ))
end
