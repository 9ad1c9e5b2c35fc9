/* Compiler attributes and the few macros that every folder uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FS_MUST_CHECK __attribute__((warn_unused_result))
#define FS_UNUSED __attribute__((unused))
#define FS_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

#define FS_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define FS_MIN(a, b) ((a) < (b) ? (a) : (b))
#define FS_MAX(a, b) ((a) > (b) ? (a) : (b))
/* -1, 0 or 1, for qsort, without the overflow of a subtraction. */
#define FS_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* What a macro stands for, as a string literal. */
#define FS_SPELL(macro) FS_SPELL_WORDS(macro)
#define FS_SPELL_WORDS(words) #words

#define FS_KIB ((size_t)1 << 10)
#define FS_MIB ((size_t)1 << 20)
