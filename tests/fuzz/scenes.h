/*
 * Real processes as record.py has kept them, whose memory and registers an input patches. The first byte of
 * the input picks one.
 */
#pragma once

#include "tests/fuzz/fuzz.h"

/* A capture of a death: all that the plug-ins read while the process is held, and then its report. */
void fuzz_run_death(const uint8_t *data, size_t size);
void fuzz_sow_deaths(void);
/* A core: glibc's heap, its roots, and some of its objects. */
void fuzz_run_heap(const uint8_t *data, size_t size);
void fuzz_sow_heaps(void);
