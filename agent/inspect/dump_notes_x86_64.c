#include <stdio.h>
#include <sys/procfs.h>

#include "agent/capture/signals.h"
#include "agent/inspect/dump_notes.h"
#include "agent/trace/regsets.h"
#include "common/base/file.h"
#include "common/base/reader.h"

enum {
	REGISTERS_32 = 17,
	/* In the layout of XSAVE. */
	UP_TO_AVX = 0x7,
	UP_TO_AVX_SIZE = 832,
	ENABLED_PARTS_OFFSET = 464,
	SAVED_PARTS_OFFSET = 512,
	OVERFLOW_ID = 65534, /* stands for a user or group that does not fit into 16 bits */
};

struct status_32 {
	int32_t signal, code, error, current_signal;
	uint32_t pending, blocked, tid, parent, group, session, times[8];
	uint32_t registers[REGISTERS_32], has_floats;
};

struct process_32 {
	char state, state_name, zombie, nice;
	uint32_t flags;
	uint16_t uid, gid;
	int32_t pid, parent, group, session;
	char name[16], arguments[ELF_PRARGSZ];
};

static bool next_regset(struct fs_reader *reader, struct fs_regset *ret, const uint8_t **ret_body)
{
	return fs_reader_copy(reader, ret, sizeof *ret) && (*ret_body = fs_reader_bytes(reader, ret->size));
}

pid_t fs_dump_first_thread(const struct fs_dump_source *source, bool *ret_is_32_bit)
{
	struct fs_regset first = { 0 };
	fs_region_read(&source->regsets, 0, &first, sizeof first);
	*ret_is_32_bit = first.size == REGISTERS_32 * sizeof(uint32_t);
	return first.tid;
}

void fs_dump_put_note(struct fs_buffer *out, uint32_t type, const void *body, size_t size)
{
	bool is_linux = type == NT_PRXFPREG || type == NT_X86_XSTATE || type == NT_386_TLS;
	const char owners[][8] = { "CORE", "LINUX" };
	Elf64_Nhdr header = { (uint32_t)strlen(owners[is_linux]) + 1, (uint32_t)size, type };
	fs_buffer_append(out, &header, sizeof header);
	fs_buffer_append(out, owners[is_linux], sizeof *owners);
	fs_buffer_append(out, body, size);
	fs_buffer_append(out, &(uint32_t){ 0 }, -size % 4);
}

/* IDs are those of the process's own namespace, which are the ones in its memory. */
static struct fs_error *put_status(struct fs_buffer *out, int signal, const struct fs_regset *regset,
				   const uint8_t *registers)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	FS_TRY(fs_proc_read(regset->tid, "status", &text));
	struct elf_prstatus wide = {
		.pr_info.si_signo = signal,
		.pr_cursig = (short)signal,
		.pr_sigpend = fs_proc_status_field(&text, "SigPnd", 16),
		.pr_sighold = fs_proc_status_field(&text, "SigBlk", 16),
		.pr_pid = (pid_t)fs_proc_status_field(&text, "NSpid", 10) ?: regset->tid,
		.pr_ppid = (pid_t)fs_proc_status_field(&text, "PPid", 10),
		.pr_pgrp = (pid_t)fs_proc_status_field(&text, "NSpgid", 10),
		.pr_sid = (pid_t)fs_proc_status_field(&text, "NSsid", 10),
		.pr_fpvalid = 1,
	};
	struct status_32 narrow = { .signal = signal,
				    .current_signal = signal,
				    .pending = (uint32_t)wide.pr_sigpend,
				    .blocked = (uint32_t)wide.pr_sighold,
				    .tid = wide.pr_pid,
				    .parent = wide.pr_ppid,
				    .group = wide.pr_pgrp,
				    .session = wide.pr_sid,
				    .has_floats = 1 };
	if (regset->size == sizeof narrow.registers) {
		memcpy(narrow.registers, registers, sizeof narrow.registers);
		fs_dump_put_note(out, NT_PRSTATUS, &narrow, sizeof narrow);
	} else {
		memcpy(wide.pr_reg, registers, FS_MIN(regset->size, sizeof wide.pr_reg));
		fs_dump_put_note(out, NT_PRSTATUS, &wide, sizeof wide);
	}
	return NULL;
}

/* Where the registers beyond AVX lie differs between makers, and gdb before 14 complains of all but Intel's.
 */
static void put_vector_registers(struct fs_buffer *out, const uint8_t *body, size_t size)
{
	uint8_t state[UP_TO_AVX_SIZE] = { 0 };
	memcpy(state, body, FS_MIN(size, sizeof state));
	const size_t masks[] = { ENABLED_PARTS_OFFSET, SAVED_PARTS_OFFSET };
	for (size_t i = 0; i < FS_COUNT(masks); i++)
		memcpy(state + masks[i], &(uint64_t){ state[masks[i]] & UP_TO_AVX }, sizeof(uint64_t));
	fs_dump_put_note(out, NT_X86_XSTATE, state, FS_MIN(size, sizeof state));
}

static void read_arguments(int proc, char arguments[static ELF_PRARGSZ])
{
	FS_AUTO(fd) int fd = openat(proc, "cmdline", O_RDONLY | O_CLOEXEC);
	ssize_t size = fd < 0 ? 0 : read(fd, arguments, ELF_PRARGSZ - 1);
	for (ssize_t i = 0; i + 1 < size; i++)
		arguments[i] = arguments[i] ?: ' ';
}

static struct fs_error *put_process(struct fs_buffer *out, pid_t pid, int proc, bool is_32_bit)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	struct fs_proc_stat stat;
	FS_TRY(fs_proc_read(pid, "status", &text));
	FS_TRY(fs_proc_stat(pid, &stat));
	struct elf_prpsinfo wide = {
		.pr_sname = 'R',
		.pr_uid = (uid_t)fs_proc_status_field(&text, "Uid", 10),
		.pr_gid = (gid_t)fs_proc_status_field(&text, "Gid", 10),
		.pr_pid = (pid_t)fs_proc_status_field(&text, "NStgid", 10) ?: pid,
		.pr_ppid = stat.parent,
		.pr_pgrp = (pid_t)fs_proc_status_field(&text, "NSpgid", 10),
		.pr_sid = (pid_t)fs_proc_status_field(&text, "NSsid", 10),
	};
	snprintf(wide.pr_fname, sizeof wide.pr_fname, "%s", stat.name);
	read_arguments(proc, wide.pr_psargs);
	struct process_32 narrow = { .state_name = wide.pr_sname,
				     .uid = wide.pr_uid > UINT16_MAX ? OVERFLOW_ID : wide.pr_uid,
				     .gid = wide.pr_gid > UINT16_MAX ? OVERFLOW_ID : wide.pr_gid,
				     .pid = wide.pr_pid,
				     .parent = wide.pr_ppid,
				     .group = wide.pr_pgrp,
				     .session = wide.pr_sid };
	memcpy(narrow.name, wide.pr_fname, sizeof narrow.name);
	memcpy(narrow.arguments, wide.pr_psargs, sizeof narrow.arguments);
	if (is_32_bit)
		fs_dump_put_note(out, NT_PRPSINFO, &narrow, sizeof narrow);
	else
		fs_dump_put_note(out, NT_PRPSINFO, &wide, sizeof wide);
	return NULL;
}

static void put_signal(struct fs_buffer *out, const siginfo_t *info, bool is_32_bit)
{
	uint32_t narrow[sizeof *info / sizeof(uint32_t)] = { info->si_signo, info->si_errno, info->si_code,
							     info->si_pid,   info->si_uid,   info->si_int };
	if (fs_signal_is_fault(info))
		narrow[4] = narrow[5] = 0; /* the address has the place of the PID */
	fs_dump_put_note(out, NT_SIGINFO, is_32_bit ? (const void *)narrow : info, sizeof *info);
}

static struct fs_error *put_process_notes(const struct fs_dump_source *source, int proc,
					  struct fs_buffer *out)
{
	bool is_32_bit = false;
	fs_dump_first_thread(source, &is_32_bit);
	FS_TRY(put_process(out, source->pid, proc, is_32_bit));
	put_signal(out, &source->signal, is_32_bit);
	FS_AUTO(buffer) struct fs_buffer vector = { 0 };
	FS_TRY(fs_file_read(proc, "auxv", FS_MIB, &vector));
	fs_dump_put_note(out, NT_AUXV, vector.data, vector.size);
	return NULL;
}

struct fs_error *fs_dump_put_notes(const struct fs_dump_source *source, int proc, struct fs_buffer *out)
{
	struct fs_reader reader = { .data = source->regsets.data, .size = source->regsets.size };
	struct fs_regset regset;
	const uint8_t *body = NULL;
	for (bool first = true; next_regset(&reader, &regset, &body); first = false) {
		if (regset.type == NT_PRSTATUS)
			FS_TRY(put_status(out, source->signal.si_signo, &regset, body));
		else if (regset.type == NT_X86_XSTATE)
			put_vector_registers(out, body, regset.size);
		else
			fs_dump_put_note(out, regset.type, body, regset.size);
		if (first)
			FS_TRY(put_process_notes(source, proc, out));
	}
	return fs_buffer_check(out);
}

/* A count that does not fit into the header stands in a section header, which follows the segments. */
#define PUT_HEADERS(bits, machine)                                                                           \
	do {                                                                                                 \
		bool is_crowded = count >= PN_XNUM;                                                          \
		Elf##bits##_Ehdr header = {                                                                  \
			.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS##bits, ELFDATA2LSB,        \
				     EV_CURRENT },                                                           \
			.e_type = ET_CORE,                                                                   \
			.e_machine = machine,                                                                \
			.e_version = EV_CURRENT,                                                             \
			.e_phoff = sizeof header,                                                            \
			.e_ehsize = sizeof header,                                                           \
			.e_phentsize = sizeof(Elf##bits##_Phdr),                                             \
			.e_phnum = FS_MIN(count, PN_XNUM),                                                   \
			.e_shoff = is_crowded ? sizeof header + count * sizeof(Elf##bits##_Phdr) : 0,        \
			.e_shentsize = is_crowded ? sizeof(Elf##bits##_Shdr) : 0,                            \
			.e_shnum = is_crowded,                                                               \
		};                                                                                           \
		fs_buffer_append(out, &header, sizeof header);                                               \
		for (const Elf64_Phdr *from = segments; from < segments + count; from++) {                   \
			Elf##bits##_Phdr to = { .p_type = from->p_type,                                      \
						.p_flags = from->p_flags,                                    \
						.p_offset = from->p_offset,                                  \
						.p_vaddr = from->p_vaddr,                                    \
						.p_filesz = from->p_filesz,                                  \
						.p_memsz = from->p_memsz,                                    \
						.p_align = from->p_align };                                  \
			fs_buffer_append(out, &to, sizeof to);                                               \
		}                                                                                            \
		Elf##bits##_Shdr section = { .sh_size = 1, .sh_info = count };                               \
		fs_buffer_append(out, &section, is_crowded ? sizeof section : 0);                            \
	} while (0)

void fs_dump_put_headers(struct fs_buffer *out, bool is_32_bit, const Elf64_Phdr *segments, size_t count)
{
	if (is_32_bit)
		PUT_HEADERS(32, EM_386);
	else
		PUT_HEADERS(64, EM_X86_64);
}
