/* A thread's passes at its tripwires, on their way into escrow. */
#pragma once

#include "agent/trace/suspects.h"

/* The thread has stopped for the brake of that wire. Other threads may be left stopped too. */
void fs_passes_on_brake(struct fs_suspects *suspects, struct fs_suspect_thread *thread, unsigned wire);
/* For a thread that has stopped for good: keeps its last pass, if it was not held there. */
void fs_passes_collect(struct fs_suspects *suspects, struct fs_suspect_thread *thread);
/* Call now and then: puts the brakes back on the threads that have rested. */
void fs_passes_wake(const struct fs_suspects *suspects);
