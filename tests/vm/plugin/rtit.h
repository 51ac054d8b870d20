/* The fields of the IA32_RTIT_* registers and of a ToPA entry, as Intel's manual names them. */
#ifndef RTIT_H
#define RTIT_H

/* The lowest bit of each field of IA32_RTIT_CTL. From CTL_MTC_FREQ on they are four bits wide. */
enum ctl_bit {
    CTL_TRACE_EN = 0,
    CTL_CYC_EN = 1,
    CTL_OS = 2,
    CTL_USER = 3,
    CTL_FUP_ON_PTW = 5,
    CTL_TOPA = 8,
    CTL_MTC_EN = 9,
    CTL_TSC_EN = 10,
    CTL_DIS_RETC = 11,
    CTL_PTW_EN = 12,
    CTL_BRANCH_EN = 13,
    CTL_MTC_FREQ = 14,
    CTL_CYC_THRESH = 19,
    CTL_PSB_FREQ = 24,
    CTL_ADDR0_CFG = 32
};

enum range_use {
    RANGE_FILTER = 1,
    RANGE_STOP = 2
};

enum {
    STATUS_TRIGGER_EN = 1 << 2,
    STATUS_ERROR = 1 << 4,
    STATUS_STOPPED = 1 << 5,
    STATUS_BYTE_COUNT_SHIFT = 32,
    STATUS_BYTE_COUNT_MAX = 0x1ffff
};

enum {
    TOPA_END = 1 << 0,
    TOPA_INT = 1 << 2,
    TOPA_STOP = 1 << 4,
    TOPA_SIZE_SHIFT = 6
};

#endif
