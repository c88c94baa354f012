from delegate.ops.custom.audio import AudioSpectrogram, Mfcc
from tests.support.case import case, fed

CASES = [
    case("squared", AudioSpectrogram(48, 16, True), fed(200, 1), delegated=False),
    case("stereo-with-gaps", AudioSpectrogram(16, 21, False), fed(100, 2), delegated=False),
    case("too-short", AudioSpectrogram(16, 4, False), fed(9, 1), delegated=False),
    case("speech", Mfcc(4000, 20, 40, 13), fed(2, 5, 257, low=0), 16000, delegated=False),
    case("empty-bands", Mfcc(4000, 0, 20, 20), fed(1, 3, 17, low=0), 8000, delegated=False),
]
