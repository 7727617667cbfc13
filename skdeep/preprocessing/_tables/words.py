"""The words and n-grams of a text, in any script."""

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.feature_extraction import FeatureHasher

from skdeep._backends import Array

#: Thai, Lao, Burmese, Khmer, kana and Han are written without spaces, so each of their characters counts as a word.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
#: Words are what lies between punctuation, since the pattern for a letter would leave out the vowels of Indic scripts.
_WORD = re.compile(rf"[{_UNSPACED}]|[^\s!-/:-@\[-`{{-~\u2010-\u2027\u3001-\u303f{_UNSPACED}]+")
_BUCKETS = 2**20


class NGrams(NamedTuple):
    #: The hashes of all the n-grams that occur, in ascending order.
    hashes: Array
    #: A row for each text, with a 1 for each of those that it has.
    occurrences: sparse.csr_array


def find_ngrams(texts: list[str]) -> NGrams:
    """Words, pairs of words, and the triples of characters within words."""
    hasher = FeatureHasher(_BUCKETS, input_type="string", dtype=np.float32, alternate_sign=False)
    found = hasher.transform(map(_ngrams, texts))
    is_used, columns = np.zeros(_BUCKETS, bool), np.empty(_BUCKETS, found.indices.dtype)
    is_used[found.indices], found.data[:] = True, 1
    hashes = np.flatnonzero(is_used)
    columns[hashes] = np.arange(len(hashes))
    return NGrams(
        hashes, sparse.csr_array((found.data, columns[found.indices], found.indptr), (len(texts), len(hashes)))
    )


def share_words(texts: list[str], fewest_words: int) -> bool:
    """Whether most of these distinct texts have enough words, and one that they share with some others but not all."""
    words = [{word for word in _words(text) if _is_meaningful(word)} for text in texts]
    shared = {word for word, n in Counter(itertools.chain(*words)).items() if 1 < n < 0.9 * len(texts)}
    return 2 * sum(len(own) >= fewest_words and not own.isdisjoint(shared) for own in words) > len(texts)


def _is_meaningful(word: str) -> bool:
    """Digits and single Latin letters are what codes are made of."""
    return not (any(map(str.isdigit, word)) or (len(word) == 1 and word.isascii()))


def _words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text.encode(errors="replace").decode()).casefold())


def _ngrams(text: str) -> Iterator[bytes]:
    words = _words(text)
    return itertools.chain(*map(_pieces, words), (f"{a} {b}".encode() for a, b in itertools.pairwise(words)))


@lru_cache(2**14)
def _pieces(word: str) -> list[bytes]:
    marked = f"<{word}>"
    return [marked.encode(), *(marked[n : n + 3].encode() for n in range(len(word)))]
