# The service of scripts/bench_services.py, for puma.
require "json"

TEXT = ("lorem ipsum " * 200).freeze
PAGE = 500
KEEP_ONE_IN = 100
CACHE = Array.new(1000)

fetch = lambda do |count, random|
  Array.new(count) do |number|
    sleep 0.002 if number.positive? && (number % PAGE).zero?
    row = { id: number, name: "row-#{number}", body: TEXT.byteslice(0, random.rand(30..1530)) }
    CACHE[random.rand(CACHE.size)] = row if random.rand(KEEP_ONE_IN).zero?
    row
  end
end

run(lambda do |request|
  count, seed = request["PATH_INFO"].split("/").drop(1).map(&:to_i)
  answer = JSON.generate(fetch.call(count, Random.new(seed)))
  [200, { "content-type" => "application/json", "content-length" => answer.bytesize.to_s }, [answer]]
end)
