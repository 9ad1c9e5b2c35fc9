/* Compiler attributes and the few macros that every folder uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FS_MUST_CHECK __attribute__((warn_unused_result))
#define FS_UNUSED __attribute__((unused))
#define FS_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

#define FS_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Each argument is evaluated once: it may be a call, or memory that another process writes. */
#define FS_MIN(a, b) FS_PICK(a, <, b, __COUNTER__)
#define FS_MAX(a, b) FS_PICK(a, >, b, __COUNTER__)
#define FS_PICK(a, order, b, unique) FS_PICK_AS(a, order, b, unique)
#define FS_PICK_AS(a, order, b, unique)                                                                      \
	({                                                                                                   \
		__typeof__(0 ? (a) : (b)) left_##unique = (a), right_##unique = (b);                         \
		left_##unique order right_##unique ? left_##unique : right_##unique;                         \
	})

/* -1, 0 or 1, for qsort, without the overflow of a subtraction. */
#define FS_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* What a macro stands for, as a string literal. */
#define FS_SPELL(macro) FS_SPELL_WORDS(macro)
#define FS_SPELL_WORDS(words) #words

#define FS_KIB ((size_t)1 << 10)
#define FS_MIB ((size_t)1 << 20)
