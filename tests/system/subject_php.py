"""Debian's PHP 8.2: the command, and php-fpm behind nginx."""

import os
import shutil

from harness import ROOT, RUNTIMES, children_of, free_port, require, until
from runtime_checks import get

SOURCES = ROOT / "tests/targets/php"
FPM = RUNTIMES / "php8.2-fpm/usr/sbin/php-fpm8.2"
POOL = """[global]
error_log = /proc/self/fd/2
daemonize = no
[shop]
listen = {site}/fpm.sock
listen.mode = 0666
pm = static
pm.max_children = 1
"""
SITE = """daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path .; fastcgi_temp_path .; proxy_temp_path .; scgi_temp_path .; uwsgi_temp_path .;
    server {{
        listen 127.0.0.1:{port};
        location / {{
            fastcgi_pass unix:{site}/fpm.sock;
            fastcgi_param SCRIPT_FILENAME {script};
            fastcgi_param REQUEST_METHOD $request_method;
            fastcgi_param QUERY_STRING $query_string;
        }}
    }}
}}
"""


def defining(settings):
    return [word for setting in settings for word in ("-d", setting)]


def start(lab, script, settings=()):
    require(shutil.which("php8.2"), "needs php8.2-cli; run tests/run")
    process = lab.start("php8.2", "-n", *defining(settings), SOURCES / script)
    assert process.read_line() == "ready", process.log()
    return process


def serve(lab, settings=("zend_extension=opcache",)):
    require(FPM.exists() and os.environ.get("NGINX"), "needs php-fpm and nginx; run tests/run")
    site, port = lab.new_path("site"), free_port()
    site.mkdir()
    (site / "fpm.conf").write_text(POOL.format(site=site))
    (site / "nginx.conf").write_text(SITE.format(site=site, port=port, script=SOURCES / "shop.php"))
    process = lab.start(FPM, "-n", "--allow-to-run-as-root", "--fpm-config", site / "fpm.conf",
                        *defining(["extension=ffi", "ffi.enable=1", "opcache.file_update_protection=0", *settings]))
    lab.start(os.environ["NGINX"], "-p", f"{site}/", "-c", "nginx.conf", "-e", "error.log")
    url = f"http://127.0.0.1:{port}/"
    until(lambda: process.poll() is not None or get(url) and children_of(process.pid), "php-fpm to serve")
    assert process.poll() is None, process.log()
    return process, url
