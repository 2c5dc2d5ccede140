<?php
// Returns a phpredis client for REDIS_URL, as redis://[[user]:password@]host[:port][/db].

$url = parse_url(getenv('REDIS_URL') ?: throw new RuntimeException('set REDIS_URL'));
$redis = new Redis();
$redis->connect(($url['scheme'] === 'rediss' ? 'tls://' : '') . $url['host'], $url['port'] ?? 6379, 5);
$redis->setOption(Redis::OPT_READ_TIMEOUT, 5);
if (isset($url['pass'])) {
    $redis->auth([rawurldecode($url['user']) ?: 'default', rawurldecode($url['pass'])]);
}
if ($db = (int) ltrim($url['path'] ?? '', '/')) {
    $redis->select($db);
}
return $redis;
