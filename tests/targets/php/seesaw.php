<?php
// Alternates two call chains every 50 µs. They share no function, and their frames take the same memory.

function left_3(): void
{
    for ($end = hrtime(true) + 50000; hrtime(true) < $end;);
}

function left_2(): void
{
    left_3();
}

function left_1(): void
{
    left_2();
}

function right_3(): void
{
    for ($end = hrtime(true) + 50000; hrtime(true) < $end;);
}

function right_2(): void
{
    right_3();
}

function right_1(): void
{
    right_2();
}

echo "ready\n";
while (true) {
    left_1();
    right_1();
}
