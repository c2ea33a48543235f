"""A web server's log, summarised: visits, bytes sent, and each route's error rate and 95th-percentile latency."""

from typing import Dict, List, Tuple

import torch


def seconds_of(clock: str) -> int:
    hours, minutes, seconds = clock.split(":")
    return int(hours) * 3600 + int(minutes) * 60 + int(seconds)


def route_of(url: str) -> str:
    path = url.partition("?")[0].rstrip("/")
    return "/".join([":id" if part.isdigit() else part for part in path.split("/")])


def access_log(lines: List[str], idle: int) -> Tuple[int, int, List[Tuple[str, int, float, int]]]:
    last_seen: Dict[str, int] = {}
    latencies: Dict[str, List[int]] = {}
    errors: Dict[str, int] = {}
    visits, sent = 0, 0
    for line in lines:
        fields = line.split(" ")
        if line.startswith("#") or len(fields) != 7:
            continue
        clock, client, method, url, status, size, took = fields
        now = seconds_of(clock)
        if client not in last_seen or now - last_seen[client] > idle:
            visits += 1
        last_seen[client] = now
        if size != "-":
            sent += int(size)
        if url.endswith(".css") or url.endswith(".png"):
            continue
        route = "{} {}".format(method, route_of(url))
        if route not in latencies:
            latencies[route] = torch.jit.annotate(List[int], [])
        latencies[route].append(int(took[:-2]))
        if int(status) >= 500:
            errors[route] = errors.get(route, 0) + 1
    report: List[Tuple[str, int, float, int]] = []
    for route in sorted(latencies.keys()):
        times = sorted(latencies[route])
        report.append((route, len(times), errors.get(route, 0) / len(times), times[len(times) * 95 // 100]))
    return visits, sent, report


# ---- inputs ----
def inputs(rng):
    urls = ["/users/{}", "/users/{}/orders/", "/products/{}?ref=home", "/products/{}/reviews", "/search?q=item{}"]
    urls += ["/cart", "/api/v2/orders/{}/items", "/static/site.css", "/images/{}.png"]
    while True:
        lines = ["#Fields: time client method url status bytes taken"]
        for t in sorted(rng.integers(0, 86400, rng.integers(1400, 1600)).tolist()):
            status = rng.choice([200, 304, 404, 503], p=[0.8, 0.1, 0.06, 0.04])
            clock = f"{t // 3600:02}:{t // 60 % 60:02}:{t % 60:02}"
            method = "POST" if rng.random() < 0.2 else "GET"
            url = urls[rng.integers(len(urls))].format(rng.integers(1, 9000))
            size = "-" if status == 304 else rng.integers(200, 60000)
            took = int(rng.lognormal(4, 0.8))
            lines.append(f"{clock} 192.0.2.{rng.integers(1, 80)} {method} {url} {status} {size} {took}ms")
        yield lines, 1800
