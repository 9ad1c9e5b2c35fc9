/* The records that the kernel writes into a perf ring, decoded. */
#pragma once

#include <linux/perf_event.h>

#include "agent/target/memory.h"
#include "agent/target/registers.h"
#include "common/base/procfs.h"

/* What fs_record_decode expects every event to have been opened with. */
#define FS_SAMPLE_FIELDS                                                                                     \
	(PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_CALLCHAIN |                       \
	 PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)

/* Of the records of chains.h. */
#define FS_CHAIN_FIELDS (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_RAW)

/* Such a record with this key, which no plan has, holds a piece of the sample's stack. */
enum {
	FS_STACK_PIECE_KEY = 2
};

struct fs_stack_piece {
	uint64_t key;
	uint64_t address, window_end; /* the second is as far as the whole copy was allowed to go */
	uint64_t size;
	uint8_t bytes[];
};

/* What was read for a sample by its process's plan. Zeroed, nothing was. */
struct fs_sampled_chain {
	pid_t tid, kernel_pid;
	uint64_t key;
	const uint64_t *words;
	size_t count;
};

enum fs_record_kind {
	FS_RECORD_OTHER, /* of no interest, or malformed */
	FS_RECORD_SAMPLE,
	FS_RECORD_MAPPING,
	FS_RECORD_EXEC,
	FS_RECORD_FORK, /* of a process, not a thread */
	FS_RECORD_THREAD_START,
	FS_RECORD_RENAME,
	FS_RECORD_THREAD_EXIT,
	FS_RECORD_LOST,
	FS_RECORD_RING_FULL, /* not the kernel's: records may have been lost since the last one */
};

/* Borrows from the bytes that it was decoded from. */
struct fs_record {
	enum fs_record_kind kind;
	pid_t pid, tid; /* who was running; for a fork, the parent */
	int64_t time;	/* on the boot clock */
	uint64_t event; /* the ID of the event that was opened, also where a child inherited it */
	union {
		struct {
			bool has_registers; /* a task has none once its memory is gone */
			bool in_kernel;
			bool has_pieces;   /* `stack` is made of those */
			bool fills_window; /* and a larger window would have had more */
			bool follows_loss; /* records were lost just before it */
			struct fs_registers registers;
			struct fs_region stack;
			struct fs_sampled_chain chain;
			const uint8_t *kernel_stack; /* addresses, and marks such as PERF_CONTEXT_KERNEL */
			size_t kernel_words;
		} sample;
		struct fs_proc_mapping mapping;
		struct {
			pid_t tid;
			const char *name;
		} renamed;   /* also by an exec */
		pid_t child; /* a process or a thread */
		uint64_t lost;
	};
};

/* `data` starts with a struct perf_event_header. */
void fs_record_decode(const uint8_t *data, size_t size, struct fs_record *ret);
/* Likewise, for a record with FS_CHAIN_FIELDS. `data` is aligned as a word. */
struct fs_sampled_chain fs_record_decode_chain(const uint8_t *data, size_t size);
/* Where in a record its time stands. */
static inline size_t fs_record_time_offset(const struct perf_event_header *header)
{
	return header->type == PERF_RECORD_SAMPLE ? 2 * sizeof(uint64_t)
						  : header->size - 2 * sizeof(uint64_t);
}
