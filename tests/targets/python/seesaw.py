"""Alternates two call chains every 50 µs. They share no function, and their frames take the same memory."""

from time import perf_counter_ns


def left_3():
    end = perf_counter_ns() + 50000
    while perf_counter_ns() < end:
        pass


def left_2():
    left_3()


def left_1():
    left_2()


def right_3():
    end = perf_counter_ns() + 50000
    while perf_counter_ns() < end:
        pass


def right_2():
    right_3()


def right_1():
    right_2()


print("ready", flush=True)
while True:
    left_1()
    right_1()
