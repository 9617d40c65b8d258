"""Load for the joke service: two requests a second from each user.

locust -f deploy/http/locustfile.py --headless --users 100 --spawn-rate 100 --run-time 20s
"""

from locust import HttpUser, constant_throughput, task


class Listener(HttpUser):
    host = "http://127.0.0.1:9090"
    wait_time = constant_throughput(2)  # type: ignore[no-untyped-call]

    @task
    def hear_a_joke(self) -> None:
        self.client.get("/")
