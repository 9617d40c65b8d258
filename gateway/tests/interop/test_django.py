"""Django's admin, which knows nothing of the prefix that it is mounted under."""

import re
import sys

from rig import Rig, free_port, wait_for_port


def test_the_admin_login_works_under_a_prefix_and_https(rig: Rig) -> None:
    rig.run(sys.executable, "-m", "django", "startproject", "shop", ".")
    with (rig.folder / "shop/settings.py").open("a") as settings:
        settings.write('SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")\n')
    manage, port = [sys.executable, "manage.py"], free_port()
    rig.run(*manage, "migrate")
    user = ["--noinput", "--username=ann", "--email=ann@example.test"]
    rig.run(*manage, "createsuperuser", *user, DJANGO_SUPERUSER_PASSWORD="secret")
    rig.spawn(*manage, "runserver", "--noreload", str(port))
    wait_for_port(port)
    rig.certificate("ca")
    rig.certificate("localhost", "ca")
    gateway = rig.gateway(f"""
tls: {{cert_file: localhost.pem, key_file: localhost.key}}
upstreams: {{shop: {{servers: ["http://127.0.0.1:{port}"], preserve_host: true}}}}
routes: [{{path: /shop/*, upstream: shop, rewrite: /}}]
""")
    origin = f"https://localhost:{gateway.port}"
    browser = ["--cacert", "ca.pem", "-L", "-b", "jar", "-c", "jar", "-w", "\n%{url_effective}"]

    form = rig.curl(*browser, f"{origin}/shop/admin/")
    login = form.splitlines()[-1]
    assert login == f"{origin}/shop/admin/login/?next=/admin/"
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', form)[1]
    fields = f"csrfmiddlewaretoken={token}&username=ann&password=secret"
    forged = rig.curl(*browser, "-H", "origin: https://other.test", "-d", fields, login)
    assert "CSRF verification failed" in forged
    page = rig.curl(*browser, "-H", f"origin: {origin}", "-d", fields, login)
    assert "Site administration" in page and page.endswith(f"{origin}/shop/admin/")
    assert re.search(r"\t/shop/?\t.*\tsessionid\t", (rig.folder / "jar").read_text())
