<?php
// Answers 429 with Retry-After once a user is over the limit named "user".
// Usage: php -S 127.0.0.1:8080 endpoint.php

// A real service takes the user from its session or API key, since a caller can make up a header.
$user = ($_SERVER['HTTP_X_USER'] ?? '') ?: 'anonymous';

$redis = require __DIR__ . '/connect.php';
// phpredis answers false to an error, which must not be read as a refusal.
[$allowed, $remaining, $retryMs] =
    $redis->rawCommand('FCALL', 'refilld_allow_user', 1, "refilld:limit:user:$user", 'DETAIL')
    ?: throw new RedisException($redis->getLastError());

header("X-RateLimit-Remaining: $remaining");
if (!$allowed) {
    http_response_code(429);
    header('Retry-After: ' . ceil($retryMs / 1000));
    exit("Too many requests\n");
}
echo "Hello\n";
