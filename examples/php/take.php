<?php
// Takes a token with phpredis. Usage: php take.php LIST [wait]

function takeOrRefuse(Redis $redis, string $bucket): bool
{
    return (bool) $redis->rPop($bucket);
}

function waitInLine(Redis $redis, string $bucket): bool
{
    while (!$redis->brPop([$bucket], 2)) { // below the read timeout
        // phpredis answers false to an error, which would otherwise make this loop spin.
        if ($error = $redis->getLastError()) {
            throw new RedisException($error);
        }
    }
    return true;
}

$redis = require __DIR__ . '/connect.php';
$take = ($argv[2] ?? '') === 'wait' ? waitInLine(...) : takeOrRefuse(...);
echo $take($redis, $argv[1]) ? "granted\n" : "refused\n";
