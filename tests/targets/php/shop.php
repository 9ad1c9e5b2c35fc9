<?php
// A page that spends three times as long in Basket::price as in renderPage, and has three bugs.

function spin(int $rounds): int
{
    $value = 1;
    for ($i = 0; $i < $rounds; $i++) {
        $value = ($value * 31 + 7) & 0xffff;
    }
    return $value;
}

class Basket
{
    public function price(int $rounds): array
    {
        return array_map('spin', [$rounds, $rounds, $rounds]); // through C
    }
}

function renderPage(int $rounds): int
{
    return spin($rounds); // directly
}

function measureTitle(): int
{
    return FFI::cdef('size_t strlen(long text);')->strlen(8); // the fault
}

function clearCache(): int
{
    return FFI::cdef('long memset(long at, int byte, size_t size);')->memset(8, 0, 64);
}

function flatten(int $depth): array
{
    return array_map('flatten', [$depth + 1]);
}

if (isset($_GET['bug'])) {
    ['measure' => 'measureTitle', 'clear' => 'clearCache', 'flatten' => 'flatten'][$_GET['bug']](0);
}
$rounds = (int) ($_GET['rounds'] ?? 10000);
echo json_encode([(new Basket())->price($rounds), renderPage($rounds)]);
