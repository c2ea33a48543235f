"""The yield to maturity and modified duration of each bond in a portfolio, by Newton's method."""

from typing import List, Tuple


def present_value(coupon: float, periods: int, rate: float) -> Tuple[float, float]:
    value, slope = 0.0, 0.0
    for period in range(1, periods + 1):
        payment = coupon + 100.0 if period == periods else coupon
        discounted = payment / (1.0 + rate) ** period
        value += discounted
        slope -= period * discounted / (1.0 + rate)
    return value, slope


def bond_yields(bonds: List[Tuple[float, float, int]], frequency: int) -> Tuple[List[float], List[float]]:
    yields: List[float] = []
    durations: List[float] = []
    for price, annual_coupon, years in bonds:
        coupon = annual_coupon / frequency
        rate, slope = coupon / price, 0.0
        for _ in range(30):
            value, slope = present_value(coupon, years * frequency, rate)
            if abs(value - price) < 1e-10:
                break
            rate -= (value - price) / slope
        yields.append(rate * frequency)
        durations.append(-slope / price / frequency)
    return yields, durations


# ---- inputs ----
def inputs(rng):
    while True:
        prices, coupons, years = rng.uniform(85, 112, 250), rng.uniform(2, 8, 250), rng.integers(2, 31, 250)
        yield list(zip(prices.tolist(), coupons.tolist(), years.tolist())), 2
