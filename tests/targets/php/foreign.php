<?php
// Starts a thread as a library would. It never enters PHP, and its code has no unwind rules.

$c = FFI::cdef('void *mmap(void *, size_t, int, int, int, long); int pthread_create(long *, void *, void *, void *);');
$code = $c->mmap(null, 4096, 7, 0x22, -1, 0); // private, anonymous and executable
FFI::memcpy($code, "\xb8\x22\0\0\0\x0f\x05\xeb\xf7", 9); // pause(), again and again
$thread = $c->new('long');
$c->pthread_create(FFI::addr($thread), null, $code, null);
echo "ready\n";
sleep(300);
