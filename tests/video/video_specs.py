"""Specifications of small videos that cover decoding edge cases."""

import subprocess
from dataclasses import dataclass

import imageio_ffmpeg

from tests.video.pattern import FRAME_COUNT, GRAY_PATCHES, HEIGHT, PATCHES, WIDTH, draw_frame

# The keyframe and B-frame pattern is fixed, so that readers must seek and reorder frames.
H264 = '-c:v libx264 -preset veryfast -crf 18 -g 25 -sc_threshold 0 -bf 3 -b_strategy 0'
OPEN_GOP = f'{H264} -x264-params open-gop=1:keyint=22'
HEVC = (
    '-c:v libx265 -preset ultrafast -crf 18 -x265-params '
    'keyint=25:pools=none:frame-threads=1:log-level=error'
)
AV1 = '-c:v libaom-av1 -usage realtime -cpu-used 8 -crf 20 -g 25'
VP9 = '-c:v libvpx-vp9 -deadline realtime -cpu-used 8 -crf 20 -b:v 0 -g 25'
VP8 = '-c:v libvpx -deadline realtime -cpu-used 8 -crf 10 -b:v 1M -g 25'
MPEG4 = '-c:v mpeg4 -vtag XVID -q:v 3 -g 25 -sc_threshold 1000000000'
BT709 = '-colorspace bt709 -color_primaries bt709 -color_trc bt709'
BT601 = '-colorspace smpte170m -color_primaries smpte170m -color_trc smpte170m'
AUDIO_INPUT = '-f lavfi -i sine=duration=4'  # The 4 s audio stream is longer than the video.


def run_ffmpeg(*arguments, data=b''):
    command = [imageio_ffmpeg.get_ffmpeg_exe(), '-v', 'error', '-y', '-filter_threads', '1']
    subprocess.run([*command, *map(str, arguments)], input=data, check=True)


@dataclass(frozen=True)
class VideoSpec:
    """The encoding options of a video, and its expected decoded frames."""

    options: str = H264
    filters: str = 'null'
    pixel_format: str = 'yuv420p'
    fps: int = 30
    frames: int = FRAME_COUNT
    remux: str = ''  # The ffmpeg arguments of a second pass; {} is the first pass's output path.
    first_visible_index: int = 0
    size: tuple = (HEIGHT, WIDTH)
    patches: tuple = tuple(PATCHES)

    @property
    def visible_indices(self):
        return list(range(self.first_visible_index, self.frames))

    def write(self, path):
        encoded_path = path.with_stem('first pass') if self.remux else path
        run_ffmpeg(
            *f'-f rawvideo -pix_fmt rgb24 -s {WIDTH}x{HEIGHT} -r {self.fps} -i pipe:0'.split(),
            *f'-vf {self.filters} -pix_fmt {self.pixel_format}'.split(),
            *f'-sws_flags bicubic+accurate_rnd -threads 1 {self.options}'.split(),
            encoded_path,
            data=b''.join(draw_frame(index).tobytes() for index in range(self.frames)),
        )
        if self.remux:
            run_ffmpeg(*(argument.format(encoded_path) for argument in self.remux.split()), path)
        return path


def _make_rotated_spec(degrees, filters):
    return VideoSpec(filters=filters, remux=f'-display_rotation {degrees} -i {{}} -c copy')


def _make_color_spec(tags, matrix, color_range):
    scale_filter = f'scale=out_color_matrix={matrix}:out_range={color_range}'
    return VideoSpec(f'{H264} {tags} -color_range {color_range}', scale_filter)


VIDEOS = {
    # Codecs and containers.
    'h264_bframes.mp4': VideoSpec(),
    'h264_open_gop.mp4': VideoSpec(OPEN_GOP),
    'h264_open_gop.avi': VideoSpec(OPEN_GOP),
    'h264_bframes.avi': VideoSpec(),
    'h264_interlaced.mts': VideoSpec(f'{H264} -flags +ildct+ilme', 'setfield=tff'),
    'h264.mkv': VideoSpec(),
    'h264.flv': VideoSpec(),
    'hevc_10bit.MOV': VideoSpec(f'{HEVC} -tag:v hvc1', pixel_format='yuv420p10le'),
    'hevc.ts': VideoSpec(HEVC),
    'av1.mp4': VideoSpec(AV1),
    'vp9.webm': VideoSpec(VP9),
    'vp8.webm': VideoSpec(VP8),
    'vp8_no_duration.webm': VideoSpec(f'{VP8} -live 1'),  # Browsers omit the duration.
    'xvid.avi': VideoSpec(MPEG4),
    'xvid_bframes.avi': VideoSpec(f'{MPEG4} -bf 2'),
    'mjpeg.avi': VideoSpec('-c:v mjpeg -q:v 3', pixel_format='yuvj420p'),
    'mpeg2.mpg': VideoSpec('-c:v mpeg2video -q:v 3 -bf 2'),
    'mpeg_ts.ts': VideoSpec(),
    'wmv2.wmv': VideoSpec('-c:v wmv2 -q:v 3'),
    'fragmented.mp4': VideoSpec(f'{H264} -movflags frag_keyframe+empty_moov'),
    'animated.gif': VideoSpec(
        '', 'split[a][b];[a]palettegen[p];[b][p]paletteuse=dither=none', 'pal8', 25
    ),
    'mpeg2.ts': VideoSpec('-c:v mpeg2video -q:v 3 -bf 2'),
    'mpeg4_bframes.mp4': VideoSpec('-c:v mpeg4 -q:v 3 -bf 2'),
    # Timing. The variable rate is 30 fps for 45 frames, then 6 fps.
    'variable_rate.mp4': VideoSpec(f'{H264} -fps_mode vfr', "setpts='if(lt(N,45),N,45+(N-45)*5)'"),
    '60_fps.mp4': VideoSpec(frames=180, fps=60),
    '12_fps.mp4': VideoSpec(frames=36, fps=12),
    '1_frame.mp4': VideoSpec(frames=1),
    '3_frames.mp4': VideoSpec(frames=3),
    # The cut is between keyframes, so frames 25 to 35 are stored but excluded by an edit list.
    'edit_list.mp4': VideoSpec(remux='-ss 1.2 -i {} -c copy', first_visible_index=36),
    # Geometry. The display matrix of a rotated file undoes its stored rotation.
    'rotated_90.mp4': _make_rotated_spec(90, 'transpose=clock'),
    'rotated_180.mp4': _make_rotated_spec(180, 'hflip,vflip'),
    'rotated_270.mp4': _make_rotated_spec(270, 'transpose=cclock'),
    'non_square_pixels.mp4': VideoSpec(filters=f'scale={WIDTH * 3 // 4}:{HEIGHT},setsar=4/3'),
    'nearly_square_pixels.mp4': VideoSpec(filters='setsar=201/200:max=1000'),
    'odd_size.webm': VideoSpec(VP9, 'scale=191:127,setsar=1', size=(127, 191)),
    # Color.
    'grayscale.mp4': VideoSpec(
        f'{H264} -color_range pc', pixel_format='gray', patches=tuple(GRAY_PATCHES)
    ),
    'bt601.mp4': _make_color_spec(BT601, 'bt601', 'tv'),
    'bt709.mp4': _make_color_spec(BT709, 'bt709', 'tv'),
    'bt601_full_range.mp4': _make_color_spec(BT601, 'bt601', 'pc'),
    'bt709_full_range.mp4': _make_color_spec(BT709, 'bt709', 'pc'),
    # Unlike H.264, VP9 signals full range by a flag alone, not by its pixel format.
    'vp9_full_range.webm': VideoSpec(f'{VP9} {BT601} -color_range pc', 'scale=out_range=pc'),
    # Additional streams and non-ASCII file names.
    'audio_first_cover_art.mp4': VideoSpec(
        remux=f'{AUDIO_INPUT} -i {{}} -f lavfi -i color=blue:size=64x64:rate=1:duration=1 '
        '-map 0 -map 1 -map 2 -c:a aac -c:v:0 copy -c:v:1 mjpeg -disposition:v:1 attached_pic'
    ),
    'видео 動画 [take 1] (é).mp4': VideoSpec(),
}

# Only a subset of the tests uses these uncommon codecs and containers.
RARE_VIDEOS = {
    'prores.mov': VideoSpec('-c:v prores', pixel_format='yuv422p10le', frames=20),
    'alpha.mov': VideoSpec('-c:v png', pixel_format='rgba', frames=20),
    'ffv1.mkv': VideoSpec('-c:v ffv1', frames=20),
    'hevc_temporal_layers.mp4': VideoSpec(f'{HEVC}:temporal-layers=3', frames=20),
    'uncompressed.avi': VideoSpec('-c:v rawvideo', pixel_format='bgr24', frames=20),
    'latin1_tags.avi': VideoSpec(f'{MPEG4} -metadata title=caf\udce9', frames=20),
    'divx3.avi': VideoSpec('-c:v msmpeg4 -q:v 3', frames=20),
    'theora.ogv': VideoSpec('-c:v libtheora -q:v 8', frames=20),
    'h263.3gp': VideoSpec('-c:v h263 -q:v 3', 'scale=176:144,setsar=1', frames=20),
    'tape.dv': VideoSpec('', 'scale=720:576', fps=25, frames=6),
    'mpeg1.mpg': VideoSpec('-c:v mpeg1video -q:v 3', frames=20),
    'mpeg2.mxf': VideoSpec('-c:v mpeg2video -q:v 3 -bf 2', fps=25, frames=20),
    'real.rm': VideoSpec('-c:v rv20 -q:v 3', frames=20),
    'h264.nut': VideoSpec(frames=20),
    'vp9.ivf': VideoSpec(VP9, frames=20),
    'raw.y4m': VideoSpec('', frames=20),
    '4k_portrait.mp4': VideoSpec(
        '-c:v libx264 -preset ultrafast',
        'scale=2160:3840:flags=neighbor:out_color_matrix=bt709,setsar=1',
        frames=3,
    ),
}
