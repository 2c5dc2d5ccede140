std = 'lua51'
max_line_length = 120
read_globals = { 'redis', 'cjson', 'cmsgpack', 'struct', 'KEYS', 'ARGV' }

-- The bundler puts the modules and a script after the prelude, in the same chunk.
files['src/protocol/lua/prelude.lua'] = { ignore = { '211/require', '221/run_module' } }
