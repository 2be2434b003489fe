/* A stand-in for libnvidia-ml.so.1: enough for NVIDIA's unchanged device plugin to offer simulated GPUs.
 *
 * One line in the file STATE describes a node: its name, then a word for each GPU.
 *
 *     worker-1 ok 79 gone ok
 *
 * "ok" is healthy, a number is an Xid error that the GPU raises, "gone" is not listed and leaves
 * the others their UUIDs. Without the file there is no driver. Replace it by a rename. It lies in
 * a folder that the plugin's pod mounts anyway, so the DaemonSet needs no change.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define STATE "/var/lib/kubelet/device-plugins/simulated/gpus"

enum { OK = 0, INVALID = 2, UNSUPPORTED = 3, NOT_FOUND = 6, NO_DRIVER = 9, TIMEOUT = 10 };
enum { MAX_GPUS = 16, GONE = -1, XID_EVENT = 8, SAME_HOST_BRIDGE = 30, POLL_MS = 100 };

typedef uintptr_t Gpu; /* a handle: the word's place on the line, from 1 */
typedef struct { int present; uint32_t hash; Gpu last; int xid[MAX_GPUS + 1]; } Node;
typedef struct { int raised[MAX_GPUS + 1]; } EventSet;
typedef struct { Gpu gpu; uint64_t type, data; uint32_t gpu_instance, compute_instance; } Event;
typedef struct { uint64_t total, free, used; } Memory;
typedef struct { char old_id[16]; uint32_t domain, bus, device, model, board; char id[32]; } Pci;

static Node node(void) {
    Node n = {.hash = 2166136261u};
    char word[256];
    FILE *file = fopen(STATE, "re");
    if (!file) return n;
    n.present = fscanf(file, "%255s", word) == 1;
    for (char *c = word; n.present && *c; c++) n.hash = (n.hash ^ (uint8_t)*c) * 16777619u;
    while (n.last < MAX_GPUS && fscanf(file, "%255s", word) == 1)
        n.xid[++n.last] = strcmp(word, "gone") ? atoi(word) : GONE;
    fclose(file);
    return n;
}

int nvmlInit_v2(void) { return node().present ? OK : NO_DRIVER; }
int nvmlShutdown(void) { return OK; }

const char *nvmlErrorString(int status) {
    switch (status) {
    case INVALID: return "Invalid Argument";
    case NOT_FOUND: return "Not Found";
    case NO_DRIVER: return "Driver Not Loaded";
    default: return "Unknown Error";
    }
}

/* Listing */

int nvmlDeviceGetCount_v2(unsigned *count) {
    Node n = node();
    *count = 0;
    for (Gpu g = 1; g <= n.last; g++) *count += n.xid[g] != GONE;
    return OK;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Gpu *gpu) {
    Node n = node();
    for (*gpu = 1; *gpu <= n.last; ++*gpu)
        if (n.xid[*gpu] != GONE && index-- == 0) return OK;
    return INVALID;
}

/* Every UUID begins with GPU-00000000, by which a report can tell that it is simulated. */
int nvmlDeviceGetUUID(Gpu gpu, char *uuid, unsigned size) {
    uint32_t hash = node().hash;
    snprintf(uuid, size, "GPU-00000000-%04x-%04x-0000-%012x", hash >> 16, hash & 0xffff,
             (unsigned)gpu - 1);
    return OK;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, Gpu *gpu) {
    char own[48];
    for (unsigned index = 0; nvmlDeviceGetHandleByIndex_v2(index, gpu) == OK; index++) {
        nvmlDeviceGetUUID(*gpu, own, sizeof own);
        if (!strcmp(own, uuid)) return OK;
    }
    return NOT_FOUND;
}

int nvmlDeviceGetName(Gpu gpu, char *name, unsigned size) {
    snprintf(name, size, "Simulated GPU");
    return OK;
}

/* A PCI domain that no host has: the plugin looks the address up in /sys for a NUMA node. */
int nvmlDeviceGetPciInfo_v3(Gpu gpu, Pci *pci) {
    *pci = (Pci){.domain = 0xfffe, .bus = gpu};
    snprintf(pci->id, sizeof pci->id, "%08X:%02X:00.0", pci->domain, pci->bus);
    return OK;
}

int nvmlDeviceGetMemoryInfo(Gpu gpu, Memory *memory) {
    *memory = (Memory){.total = 16ull << 30, .free = 16ull << 30};
    return OK;
}

int nvmlDeviceGetCudaComputeCapability(Gpu gpu, int *major, int *minor) {
    *major = 9, *minor = 0;
    return OK;
}

int nvmlDeviceGetMinorNumber(Gpu gpu, unsigned *minor) { *minor = gpu - 1; return OK; }

/* GetPreferredAllocation, on a node with two GPUs or more */

int nvmlDeviceGetNvLinkState(Gpu gpu, unsigned link, int *active) { return UNSUPPORTED; }

int nvmlDeviceGetTopologyCommonAncestor(Gpu one, Gpu other, int *level) {
    *level = SAME_HOST_BRIDGE;
    return OK;
}

/* Health */

int nvmlDeviceGetSupportedEventTypes(Gpu gpu, uint64_t *types) { *types = XID_EVENT; return OK; }
int nvmlDeviceRegisterEvents(Gpu gpu, uint64_t types, EventSet *set) { return OK; }
int nvmlEventSetCreate(EventSet **set) { *set = calloc(1, sizeof **set); return OK; }
int nvmlEventSetFree(EventSet *set) { free(set); return OK; }

int nvmlEventSetWait_v2(EventSet *set, Event *event, unsigned timeout_ms) {
    for (unsigned waited = 0; waited < timeout_ms; waited += POLL_MS) {
        Node n = node();
        for (Gpu g = 1; g <= n.last; g++) {
            int before = set->raised[g];
            set->raised[g] = n.xid[g];
            if (n.xid[g] > 0 && n.xid[g] != before) {
                *event = (Event){g, XID_EVENT, n.xid[g], UINT32_MAX, UINT32_MAX};
                return OK;
            }
        }
        usleep(POLL_MS * 1000);
    }
    return TIMEOUT;
}
