"""Real servers and their clients, together in one sandbox."""

import unittest

from harness import SandboxTest, both_platforms, needs
from lab_services import INITDB

PATIENCE = 600

REDIS = """
cd /tmp
start() {
    redis-server --port 7001 --unixsocket /tmp/redis.sock --save '' --logfile redis.log &
    until [ "$(redis-cli -p 7001 ping 2>&1)" = PONG ]; do sleep 0.05; done
}
start
redis-benchmark -p 7001 -c 50 -n 10000 -t incr,lpush -q >/dev/null
redis-benchmark -s redis.sock -c 10 -n 10000 -P 10 -t incr -q >/dev/null
redis-cli -h ::1 -p 7001 bgsave
until grep -q 'Background saving terminated with success' redis.log; do sleep 0.05; done
redis-cli -p 7001 shutdown nosave
wait
start
redis-cli -p 7001 get counter:__rand_int__
redis-cli -p 7001 llen mylist
"""

NGINX_CONFIGURATION = """
worker_processes 2;
pid nginx.pid;
events {}
http {
    access_log off;
    sendfile on;
    tcp_nopush on;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    server { listen unix:/tmp/files.sock; listen 127.0.0.1:8081; root .; }
    server {
        listen [::]:8080 ipv6only=off reuseport;
        location /worker { return 200 $pid; }
        location / { proxy_pass http://unix:/tmp/files.sock; }
    }
}
"""

NGINX = """
import os, signal, subprocess, time, urllib.request
from concurrent.futures import ThreadPoolExecutor

def get(url):
    with urllib.request.urlopen("http://" + url) as response:
        return response.read()

def workers():
    with ThreadPoolExecutor(8) as pool:
        return set(pool.map(get, ["127.0.0.1:8080/worker", "[::1]:8080/worker"] * 50))

content = os.urandom(8 << 20)
with open("large", "wb") as file:
    file.write(content)
subprocess.run(["nginx", "-p", ".", "-c", "nginx.conf", "-e", "error.log"], check=True)
print(get("127.0.0.1:8081/large") == content, get("127.0.0.1:8080/large") == content)
first = workers()
print(len(first))
with open("nginx.pid") as file:
    master = int(file.read())
os.kill(master, signal.SIGHUP)
while any(os.path.exists(b"/proc/" + pid) for pid in first):
    time.sleep(0.05)
print(len(workers() - first))
os.kill(master, signal.SIGQUIT)
while os.path.exists("nginx.pid"):
    time.sleep(0.05)
with open("error.log") as file:
    print(repr(file.read()))
"""

PGBENCH = """
cd /tmp
initdb -D data -U tester -A trust >/dev/null
pg_ctl -D data -l log -w -o '-k /tmp' start >/dev/null
export PGUSER=tester PGDATABASE=postgres
pgbench -h /tmp -i -q 2>/dev/null
pgbench -h localhost -c 4 -j 2 -t 200 | grep 'actually processed'
pg_ctl -D data -l log -w -m immediate restart >/dev/null
psql -h /tmp -At -c 'select count(*) from pgbench_history' \\
    -c 'select (select sum(abalance) from pgbench_accounts) = sum(delta) from pgbench_history'
pg_ctl -D data -w stop >/dev/null
"""


@both_platforms
class Servers(SandboxTest):
    @needs("redis-server", "redis-benchmark")
    def test_redis_saves_in_the_background_what_the_benchmark_wrote(self):
        self.assertEqual(
            self.sh(REDIS, timeout=PATIENCE), "Background saving started\n20000\n10000\n"
        )

    @needs("nginx", "python3")
    def test_nginx_workers_serve_proxy_and_reload(self):
        self.write("nginx.conf", NGINX_CONFIGURATION)
        self.assertEqual(self.python(NGINX, timeout=PATIENCE), "True True\n2\n2\n''\n")

    @unittest.skipUnless(INITDB, "not installed: postgresql")
    def test_postgresql_recovers_every_transaction_of_pgbench(self):
        output = self.sh(f"PATH={INITDB.parent}:$PATH\n{PGBENCH}", timeout=PATIENCE)
        self.assertEqual(output, "number of transactions actually processed: 800/800\n800\nt\n")
