from . import protos as protos
from .errors import Damage as Damage
from .errors import DataLossError as DataLossError
from .errors import TruncatedError as TruncatedError
from .format.crc import crc32c as crc32c
from .format.crc import masked_crc32c as masked_crc32c
