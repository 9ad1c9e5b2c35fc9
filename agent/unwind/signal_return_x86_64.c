#include "agent/unwind/signal_return.h"

enum {
	RCX = 2
};

/* The instruction leaves the address of the next one in rcx. */
bool fs_may_be_returning_from_signal(const struct fs_registers *registers)
{
	return fs_register_is_known(registers, RCX) &&
	       registers->value[RCX] == registers->value[FS_REGISTER_IP];
}
