"""The transforms for single records, which stand in for those of `apache_beam.io.tfrecordio`."""

from functools import partial
from typing import Any

import apache_beam as beam

from beam_tfrecord._columnar.decoder import Decoder, Rejection
from beam_tfrecord._columnar.values import decode_values
from beam_tfrecord._format.records import Records
from beam_tfrecord._storage.paths import Patterns
from beam_tfrecord._transforms.arguments import check_coder, decoder_of
from beam_tfrecord._transforms.reader import Reader


class ReadFromTFRecord(Reader):
    """Reads TFRecord files into one element for each record.

    Both checksums of every record are checked. Damage fails the job with a `DataLossError`, unless
    you call `with_error_handler`.

    Args:
        file_pattern: A path, glob, folder or shard set such as ``train@128``, as a string, a
            `Path` or a `ValueProvider`; or a list of them. With None, the input collection holds
            the patterns, or the `FileMetadata` of the files.
        coder: Decodes each record. By default, the elements are bytes.
        compression_type: "auto" goes by each file's content. Or a codec's name, in Beam's or
            TensorFlow's spelling.
        validate: Whether to look for the files now, and to fail if a wildcard matches none.
        split: The split to read, such as "train", if the pattern is a dataset folder.
        check_shards: Whether to fail if a shard set is incomplete, is there twice, or is being
            replaced.
        with_filename: Whether each output is a pair of the file's path and the value.
        desired_bundle_size: The bytes in each first range of a file. By default it suits the store.
        splittable: Whether several workers may read one file.
    """

    _as_bytes = True

    def __init__(
        self,
        file_pattern: "Patterns | None" = None,
        coder: beam.coders.Coder = beam.coders.BytesCoder(),
        compression_type: str = "auto",
        validate: bool = True,
        *,
        split: str | None = None,
        check_shards: bool = True,
        with_filename: bool = False,
        desired_bundle_size: int | None = None,
        splittable: bool = True,
    ) -> None:
        self._coder = check_coder(coder)
        super().__init__(
            file_pattern,
            compression_type,
            validate,
            split=split,
            check_shards=check_shards,
            with_filename=with_filename,
            desired_bundle_size=desired_bundle_size,
            splittable=splittable,
        )

    def expand(self, source: Any) -> beam.PCollection:
        make_decoder = partial(_value_decoder, self._coder)
        blocks = self.blocks(self.files(source))
        return self.decode(blocks, make_decoder, _type_of(self._coder), flatten=True)


class ReadAllFromTFRecord(ReadFromTFRecord):
    """Reads the TFRecord files that the input collection names, by patterns or `FileMetadata`.

    Args:
        coder: Decodes each record. By default, the elements are bytes.
        compression_type: "auto" goes by each file's content. Or a codec's name, in Beam's or
            TensorFlow's spelling.
        with_filename: Whether each output is a pair of the file's path and the value.
        validate: Whether to fail if a wildcard matches no file.
        split: The split to read, such as "train", if the pattern is a dataset folder.
        check_shards: Whether to fail if a shard set is incomplete, is there twice, or is being
            replaced.
        desired_bundle_size: The bytes in each first range of a file. By default it suits the store.
        splittable: Whether several workers may read one file.
    """

    def __init__(
        self,
        coder: beam.coders.Coder = beam.coders.BytesCoder(),
        compression_type: str = "auto",
        with_filename: bool = False,
        *,
        validate: bool = False,
        split: str | None = None,
        check_shards: bool = True,
        desired_bundle_size: int | None = None,
        splittable: bool = True,
    ) -> None:
        super().__init__(
            None,
            coder,
            compression_type,
            validate,
            split=split,
            check_shards=check_shards,
            with_filename=with_filename,
            desired_bundle_size=desired_bundle_size,
            splittable=splittable,
        )


class ReadFromTFRecordBatched(ReadFromTFRecord):
    """Reads TFRecord files into lists of records, of about one to four megabytes each.

    That avoids Beam's cost for each element, which is more than the cost of reading a short record.

    Args:
        file_pattern: A path, glob, folder or shard set such as ``train@128``, as a string, a
            `Path` or a `ValueProvider`; or a list of them. With None, the input collection holds
            the patterns, or the `FileMetadata` of the files.
        coder: Decodes each record. By default, the elements are bytes.
        compression_type: "auto" goes by each file's content. Or a codec's name, in Beam's or
            TensorFlow's spelling.
        validate: Whether to look for the files now, and to fail if a wildcard matches none.
        split: The split to read, such as "train", if the pattern is a dataset folder.
        check_shards: Whether to fail if a shard set is incomplete, is there twice, or is being
            replaced.
        with_filename: Whether each output is a pair of the file's path and the value.
        desired_bundle_size: The bytes in each first range of a file. By default it suits the store.
        splittable: Whether several workers may read one file.
    """

    def expand(self, source: Any) -> beam.PCollection:
        make_decoder = partial(_list_decoder, self._coder)
        hint = beam.typehints.List[_type_of(self._coder)]
        return self.decode(self.blocks(self.files(source)), make_decoder, hint)


def _value_decoder(coder: beam.coders.Coder) -> Decoder:
    return partial(decode_values, decoder_of(coder))


def _list_decoder(coder: beam.coders.Coder) -> Decoder:
    decode = _value_decoder(coder)

    def decode_list(records: Records) -> tuple[list[object], list[Rejection]]:
        values, rejections = decode(records)
        return list(values), rejections

    return decode_list


def _type_of(coder: beam.coders.Coder) -> object:
    try:
        return coder.to_type_hint()
    except (AttributeError, NotImplementedError):
        return Any
