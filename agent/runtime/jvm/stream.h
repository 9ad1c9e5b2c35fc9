/* A cursor over HotSpot's packed integers, in a target's memory. After a failure every read gives 0. */
#pragma once

#include "agent/target/memory.h"

struct fs_jvm_stream {
	const struct fs_memory *memory;
	uint64_t address;
	unsigned version; /* the VM's */
	bool failed;
	uint8_t ahead[64]; /* the aligned block that holds `address`, once `block` is its start */
	uint64_t block;
};

uint8_t fs_jvm_stream_byte(struct fs_jvm_stream *stream);
uint32_t fs_jvm_stream_unsigned(struct fs_jvm_stream *stream);
int32_t fs_jvm_stream_signed(struct fs_jvm_stream *stream);
