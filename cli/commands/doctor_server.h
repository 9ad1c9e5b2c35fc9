/* The checks of the way to the aggregator, each as far as the one before it allows. */
#pragma once

#include "cli/commands/command.h"
#include "proto/checkup.h"

void fs_doctor_check_server(const struct fs_invocation *invocation, struct fs_checks *checks);
