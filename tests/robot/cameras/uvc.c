/* A UVC camera below OpenCV: preloaded, it answers V4L2's ioctls as the kernel's driver would.
 *
 * $UVC is a folder. `video` in it is a link to /dev/zero, and the camera is plugged in while that exists.
 * Another program holds it while `busy` exists. Its one mode is MJPG, 64x48 at 30 fps. It sends 0.jpg to
 * 9.jpg in a loop, and loses the frames whose files are missing.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/videodev2.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { WIDTH = 64, HEIGHT = 48, FPS = 30, BUFFERS = 4, BUFFER_BYTES = 1 << 16 };

static int camera = -1;
static void *buffers[BUFFERS];
static long started_us, sequence;

static const char *path_of(const char *name) {
    static __thread char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("UVC"), name);
    return path;
}

static int fail(int code) {
    errno = code;
    return -1;
}

static int dequeue(struct v4l2_buffer *buffer) {
    FILE *jpeg = NULL;
    while (!jpeg) {
        char name[32];
        snprintf(name, sizeof name, "%ld.jpg", ++sequence % 10);
        jpeg = fopen(path_of(name), "rb");
    }
    /* A frame is stamped as it begins, and handed over when the next does. */
    long stamp_us = started_us + sequence * 1000000 / FPS, ready_us = stamp_us + 1000000 / FPS;
    struct timespec ready = {ready_us / 1000000, ready_us % 1000000 * 1000};
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &ready, NULL);
    buffer->index = sequence % BUFFERS;
    buffer->length = BUFFER_BYTES;
    buffer->bytesused = fread(buffers[buffer->index], 1, BUFFER_BYTES, jpeg);
    buffer->timestamp = (struct timeval){stamp_us / 1000000, stamp_us % 1000000};
    return fclose(jpeg);
}

static int answer(unsigned request, void *argument) {
    struct v4l2_buffer *buffer = argument;
    struct timespec now;
    switch (request) {
    case VIDIOC_QUERYCAP:
        ((struct v4l2_capability *)argument)->capabilities = V4L2_CAP_VIDEO_CAPTURE | V4L2_CAP_STREAMING;
        return 0;
    case VIDIOC_S_FMT:
        if (access(path_of("busy"), F_OK) == 0) return fail(EBUSY);
        /* A driver never refuses a mode: it answers with the nearest that it has. */
        /* fall through */
    case VIDIOC_G_FMT:
        ((struct v4l2_format *)argument)->fmt.pix = (struct v4l2_pix_format){
            .width = WIDTH, .height = HEIGHT, .pixelformat = V4L2_PIX_FMT_MJPEG, .sizeimage = BUFFER_BYTES};
        return 0;
    case VIDIOC_S_PARM:
    case VIDIOC_G_PARM:
        ((struct v4l2_streamparm *)argument)->parm.capture.timeperframe = (struct v4l2_fract){1, FPS};
        return 0;
    case VIDIOC_QUERYBUF:
        buffer->length = BUFFER_BYTES;
        buffer->m.offset = buffer->index * BUFFER_BYTES;
        return 0;
    case VIDIOC_STREAMON:
        clock_gettime(CLOCK_MONOTONIC, &now);
        started_us = now.tv_sec * 1000000 + now.tv_nsec / 1000;
        sequence = -1;
        return 0;
    case VIDIOC_DQBUF:
        return dequeue(buffer);
    case VIDIOC_REQBUFS:
    case VIDIOC_QBUF:
    case VIDIOC_STREAMOFF:
        return 0;
    default:
        return fail(EINVAL);
    }
}

int ioctl(int descriptor, unsigned long request, ...) {
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    if (_IOC_TYPE(request) != 'V') return syscall(SYS_ioctl, descriptor, request, argument);
    camera = (unsigned)request == VIDIOC_QUERYBUF ? descriptor : -1;
    return access(path_of("video"), F_OK) == 0 ? answer(request, argument) : fail(ENODEV);
}

void *mmap(void *address, size_t length, int protection, int flags, int descriptor, off_t offset) {
    if (descriptor < 0 || descriptor != camera)
        return (void *)syscall(SYS_mmap, address, length, protection, flags, descriptor, offset);
    return buffers[offset / BUFFER_BYTES] = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
}

void *mmap64(void *, size_t, int, int, int, off64_t) __attribute__((alias("mmap")));
