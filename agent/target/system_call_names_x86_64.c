#include "agent/target/system_call_names.h"

static const char *const wide_names[] = {
#include "system_calls_64.inc"
};

static const char *const narrow_names[] = {
#include "system_calls_32.inc"
};

const char *fs_system_call_name(uint64_t number, bool is_32_bit)
{
	if (is_32_bit)
		return number < FS_COUNT(narrow_names) ? narrow_names[number] : NULL;
	return number < FS_COUNT(wide_names) ? wide_names[number] : NULL;
}

bool fs_system_call_in_code(const struct fs_memory *memory, uint64_t ip, uint64_t *ret)
{
	uint8_t code[7]; /* mov $NUMBER, %eax; syscall */
	*ret = 0;
	if (!fs_memory_read(memory, ip - sizeof code, code, sizeof code) || code[0] != 0xb8 ||
	    code[5] != 0x0f || code[6] != 0x05)
		return false;
	memcpy(ret, code + 1, sizeof(uint32_t));
	return true;
}
