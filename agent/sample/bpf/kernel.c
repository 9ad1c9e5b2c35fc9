#include "agent/sample/bpf/kernel.h"

#include <errno.h>
#include <sys/syscall.h>

#define NAME "fleetstack"
/* The kernel lets a program read memory only under a licence that agrees with its own. */
#define LICENCE "Dual MIT/GPL"

void fs_cleanup_bpf_program(struct fs_bpf_program *program)
{
	fs_array_fini(&program->code);
}

size_t fs_bpf_emit(struct fs_bpf_program *program, unsigned code, unsigned to, unsigned from, int offset,
		   int32_t value)
{
	struct bpf_insn instruction = { (uint8_t)code, to & 0xf, from & 0xf, (int16_t)offset, value };
	program->failed |= !fs_array_push(&program->code, instruction);
	return program->code.count - 1;
}

void fs_bpf_emit_map(struct fs_bpf_program *program, unsigned to, int map)
{
	fs_bpf_emit(program, BPF_LD | BPF_DW, to, BPF_PSEUDO_MAP_FD, 0, map);
	fs_bpf_emit(program, 0, 0, 0, 0, 0);
}

void fs_bpf_land(struct fs_bpf_program *program, size_t position)
{
	if (!program->failed)
		program->code.items[position].off = (int16_t)(program->code.count - position - 1);
}

int fs_bpf_back_to(const struct fs_bpf_program *program, size_t position)
{
	return -(int)(program->code.count + 1 - position);
}

/* The kernel wants every unused byte to be zero. */
static union bpf_attr *cleared(union bpf_attr *attributes)
{
	return memset(attributes, 0, sizeof *attributes);
}

static struct fs_error *call(enum bpf_cmd command, union bpf_attr *attributes, const char *what, int *ret)
{
	int result = (int)syscall(SYS_bpf, command, attributes, sizeof *attributes);
	if (result < 0)
		return fs_error_os(errno, "%s", what);
	if (ret)
		*ret = result;
	return NULL;
}

struct fs_error *fs_bpf_load(const struct fs_bpf_program *program, enum bpf_prog_type type, int *ret_fd)
{
	FS_NEED(!program->failed);
	union bpf_attr attributes;
	cleared(&attributes)->prog_type = type;
	attributes.insns = (uintptr_t)program->code.items;
	attributes.insn_cnt = (uint32_t)program->code.count;
	attributes.license = (uintptr_t)LICENCE;
	memcpy(attributes.prog_name, NAME, sizeof NAME);
	return call(BPF_PROG_LOAD, &attributes, "load a BPF program", ret_fd);
}

struct fs_error *fs_bpf_run(int program, const uint64_t arguments[static 2], uint32_t *ret)
{
	union bpf_attr attributes;
	cleared(&attributes)->test.prog_fd = (uint32_t)program;
	attributes.test.ctx_in = (uintptr_t)arguments;
	attributes.test.ctx_size_in = 2 * sizeof *arguments;
	FS_TRY(call(BPF_PROG_TEST_RUN, &attributes, "run a BPF program", NULL));
	*ret = attributes.test.retval;
	return NULL;
}

struct fs_error *fs_bpf_map_new(enum bpf_map_type type, size_t value_size, size_t count, int *ret_fd)
{
	union bpf_attr attributes;
	cleared(&attributes)->map_type = type;
	attributes.key_size = sizeof(uint32_t);
	attributes.value_size = (uint32_t)value_size;
	attributes.max_entries = (uint32_t)count;
	memcpy(attributes.map_name, NAME, sizeof NAME);
	return call(BPF_MAP_CREATE, &attributes, "create a BPF map", ret_fd);
}

struct fs_error *fs_bpf_map_put(int map, uint32_t key, const void *value)
{
	union bpf_attr attributes;
	cleared(&attributes)->map_fd = (uint32_t)map;
	attributes.key = (uintptr_t)&key;
	attributes.value = (uintptr_t)value;
	return call(BPF_MAP_UPDATE_ELEM, &attributes, "add to a BPF map", NULL);
}

void fs_bpf_map_forget(int map, uint32_t key)
{
	union bpf_attr attributes;
	cleared(&attributes)->map_fd = (uint32_t)map;
	attributes.key = (uintptr_t)&key;
	fs_error_free(call(BPF_MAP_DELETE_ELEM, &attributes, "remove from a BPF map", NULL));
}
