#include "agent/runtime/dotnet/dac/inside.h"

#define E_NOTIMPL ((int32_t)0x80004001)
#define E_NOINTERFACE ((int32_t)0x80004002)
#define E_FAIL ((int32_t)0x80004005)

enum {
	MACHINE_AMD64 = 0x8664,
	CONTEXT_SIZE = 1232,
	CONTEXT_GENERAL = 0x100003,
	CONTEXT_FULL = 0x10000b,
	CONTEXT_SP = 4,
	CONTEXT_IP = 16,
	WALK_GET_CONTEXT = 3,
	DATA_TARGET_ID = 0x3e11ccee, /* the start of the ID of ICLRDataTarget; that of IUnknown is 0 */
};

/* As Windows has a thread's registers. */
struct context {
	uint64_t homes[6];
	uint32_t flags, mxcsr;
	uint16_t cs, ds, es, fs, gs, ss;
	uint32_t eflags;
	uint64_t debug[6];
	uint64_t general[CONTEXT_IP + 1];
	uint8_t rest[CONTEXT_SIZE - 256];
} __attribute__((aligned(16)));
_Static_assert(sizeof(struct context) == CONTEXT_SIZE, "as the DAC has it");

static uint64_t runtime_base;
static const struct fs_dac_request *thread;

static int32_t query(void *self, const uint32_t *id, void **ret)
{
	*ret = !*id || *id == DATA_TARGET_ID ? self : NULL;
	return *ret ? 0 : E_NOINTERFACE;
}

static int32_t count_references(void *self FS_UNUSED)
{
	return 1;
}

static int32_t refuse(void *self FS_UNUSED)
{
	return E_NOTIMPL;
}

static int32_t get_machine(void *self FS_UNUSED, uint32_t *ret)
{
	*ret = MACHINE_AMD64;
	return 0;
}

static int32_t get_pointer_size(void *self FS_UNUSED, uint32_t *ret)
{
	*ret = sizeof(uint64_t);
	return 0;
}

static int32_t get_image_base(void *self FS_UNUSED, const uint16_t *name FS_UNUSED, uint64_t *ret)
{
	*ret = runtime_base;
	return 0;
}

static int32_t read_virtual(void *self FS_UNUSED, uint64_t address, void *out, uint32_t size, uint32_t *ret)
{
	uint32_t done = (uint32_t)fs_dac_read(address, out, size);
	if (ret)
		*ret = done;
	return done || !size ? 0 : E_FAIL;
}

static int32_t get_context(void *self FS_UNUSED, uint32_t tid, uint32_t flags FS_UNUSED, uint32_t size,
			   void *out)
{
	const struct user_regs_struct *held = &thread->registers;
	struct context context = { .flags = CONTEXT_GENERAL,
				   .cs = (uint16_t)held->cs,
				   .ss = (uint16_t)held->ss,
				   .eflags = (uint32_t)held->eflags,
				   .general = { held->rax, held->rcx, held->rdx, held->rbx, held->rsp,
						held->rbp, held->rsi, held->rdi, held->r8, held->r9,
						held->r10, held->r11, held->r12, held->r13, held->r14,
						held->r15, held->rip } };
	memcpy(out, &context, FS_MIN(size, sizeof context));
	return tid == thread->tid ? 0 : E_FAIL;
}

void *fs_dac_target(uint64_t runtime)
{
	static void *const methods[] = {
		query,		count_references, count_references, get_machine, get_pointer_size,
		get_image_base, read_virtual,	  refuse,	    refuse,	 refuse,
		refuse,		get_context,	  refuse,	    refuse
	};
	static void *const *object = methods;
	runtime_base = runtime;
	return &object;
}

void fs_dac_set_thread(const struct fs_dac_request *request)
{
	thread = request;
}

bool fs_dac_walk_place(void *walk, uint64_t *ret_ip, uint64_t *ret_sp)
{
	struct context context;
	uint32_t size = 0;
	if (COM_CALL(walk, WALK_GET_CONTEXT, CONTEXT_FULL, CONTEXT_SIZE, &size, &context) != 0)
		return false;
	*ret_ip = context.general[CONTEXT_IP];
	*ret_sp = context.general[CONTEXT_SP];
	return true;
}

uint32_t fs_dac_register(uint32_t number)
{
	static const uint8_t first[] = { 0, 2, 1, 3, 7, 6, 4, 5 };
	return number < FS_COUNT(first) ? first[number] : number < CONTEXT_IP ? number : FS_DAC_NO_REGISTER;
}
