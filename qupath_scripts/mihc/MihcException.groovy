package mihc

import groovy.transform.InheritConstructors

/** A problem the user can fix, with a message that says how. */
@InheritConstructors
class MihcException extends RuntimeException {}
