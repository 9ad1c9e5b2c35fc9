/*
 * The queue of captures that wait to become reports. It is a socket, so the kernel holds them: they outlive
 * the tracer that took them, and the reporter that dies over one.
 */
#pragma once

#include "agent/capture/capture.h"
#include "common/base/packet.h"

/* A core handler may be of another version than the agent. */
#define FS_CAPTURE_FORMAT (1000000 + sizeof(struct fs_capture_process) + sizeof(struct fs_capture_thread))

/* The message that a capture's descriptors travel with. */
struct fs_capture_label {
	uint32_t format;
	pid_t pid;
	bool selected; /* the agent watches this process, so the operator's names apply to it */
	bool awaited;  /* the last descriptor is a socket, whose other end waits for a byte once the report is
			  safe */
};

struct fs_capture_queue {
	int tail, head; /* for writing, and for reading */
};

FS_MUST_CHECK struct fs_error *fs_capture_queue_open(struct fs_capture_queue *ret);
void fs_capture_queue_close(struct fs_capture_queue *queue);
/* Never waits. False if the queue is full. */
bool fs_capture_queue_put(int tail, const struct fs_capture_label *label, const struct fs_descriptors *files);
bool fs_capture_queue_is_empty(int tail);
/* The oldest capture, which stays in the queue. False if there is none. The caller closes `out`. */
bool fs_capture_queue_peek(int head, struct fs_capture_label *ret, struct fs_descriptors *out);
void fs_capture_queue_drop(int head);
