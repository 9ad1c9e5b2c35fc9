/*
 * From the core handler to a running agent, whose reporter has warm caches and who knows which processes it
 * watches. They meet at a socket in the state directory, and each insists that the other is root.
 */
#pragma once

#include "agent/capture/queue.h"

/* The handler's end. In all of these, `state` is a descriptor of the state directory. */

/* Never waits. The connection, or -1 if no agent took the capture. Leaves `files` as they were. */
int fs_handover_offer(int state, pid_t pid, const struct fs_descriptors *files);
/* Waits until the report is safe. False if the agent has stalled, or died first. */
bool fs_handover_await(int connection);

/* The agent's end. The listener never blocks; -1 if there can be none. */
int fs_handover_listen(int state);
/* Takes one handler's capture, with the connection as its last descriptor. The caller closes `out`. */
enum fs_arrival fs_handover_accept(int listener, struct fs_capture_label *ret, struct fs_descriptors *out);
void fs_handover_stop_listening(int state, int *listener);
